"""The public surface of release 0.1.0. Add to it with a release; never change or remove an entry."""

# Parameters as Python writes them, so with their kinds and defaults.
FUNCTIONS = {
    "rest_repro": {
        "rank": "images, models='small', *, labels=None, source='photos', metrics=('knn', 'core'), "
        "samples=None, labelled_samples=2000, resamples=30, alpha=0.51, gamma=0.21, seed=0, "
        "preprocess='native', device='auto', precision='float32', download=True, ground_truth=None, out=None",
        "read_results": "folder",
        "Ranking": "results",
        "Results": "scores, components, agreement, ground_truth, timings, manifest",
    },
    "rest_repro.metrics": {
        "etran": "features, labels",
        "etran_cls": "features, labels",
        "etran_energy": "features",
        "gbc": "features, labels",
        "hscore": "features, labels",
        "hscore_shrinkage": "features, labels",
        "knn": "features, labels",
        "lead": "features, labels, *, seed=0",
        "leep": "logits, labels, *, logarithm=True",
        "logme": "features, labels",
        "nce": "logits, labels",
        "ncti": "features, labels",
        "nleep": "features, labels, *, logarithm=True, seed=0",
        "pactran": "features, labels",
        "parc": "features, labels",
        "rankme": "features",
        "rest": "components, *, alpha=0.51, gamma=0.21, shift='absolute'",
        "sfda": "features, labels",
        "sfda_com": "features, labels, *, seed=0",
        "stable_rank": "matrix",
        "transrate": "features, labels",
    },
    "rest_repro.agreement": {
        "all_measures": "scores, accuracies",
        "fixed_ranking": "accuracies",
        "kendall_tau": "scores, accuracies",
        "mean_interval": "values, level=0.95",
        "mean_pairwise_tau": "rankings",
        "pearson": "scores, accuracies",
        "random_measures": "accuracies",
        "random_tau_interval": "models, level=0.95, seed=0",
        "regret": "scores, accuracies, k=1",
        "relative_accuracy": "scores, accuracies, k=1",
        "weighted_pearson": "scores, accuracies",
        "weighted_tau": "scores, accuracies",
    },
}
EXCEPTIONS = {"RestError": Exception, "ScoreWarning": UserWarning}
RANKING_ATTRIBUTES = "winner verdict results to_dataframe save _repr_html_"
RANKING_COLUMNS = "rank model first_share parameters images_per_second"

FLAGS = """
    --help --models --metrics --source --ground-truth --out --samples --labelled-samples --resamples --seed
    --preprocess --alpha --gamma --device --precision --no-download --traceback --cache-info --clear-cache
"""

# As of commit 134075a.
_READING = """labels=None, groups=None, path_column=None, label_column=None, group_column=None, split=None,
    exclude=None, task='auto', source='photos', samples=None, labelled_samples=2000, seed=0,
    preprocess='native', device='auto', precision='float32', download=True"""
LATER_FUNCTIONS = {
    "embed": f"images, models='small', *, {_READING}",
    "rank": f"""images, models='small', *, {_READING}, metrics=('ridge', 'rest', 'knn', 'leep', 'logme'),
        resamples=30, alpha=0.51, gamma=0.21, ground_truth=None, out=None, save_embeddings=None,
        save_model=None, finetune=0, search=False, budget=None, max_latency=None, max_parameters=None,
        sizes=(), verbose=False, dry_run=False""",
}
LATER_FLAGS = """
    --path-column --label-column --group-column --split --exclude --task --save-embeddings --save-model
    --finetune --search --budget --max-latency --max-parameters --sizes --list-models --dry-run --json
    --verbose
"""

MODEL_OPTIONS = "name penultimate classifier prefix mean std size revision"  # after the # of a model's name

_DATA_KEYS = """
    name kind path split each classes measure layout archives archive_bytes mirror revision mirror_bytes
    mirror_note prefer_mirror image_column label_column train_splits test_splits row_groups
"""
# By the key that holds them. A list's keys are those of its entries.
KEYS = {
    "": """
        variants k samples labelled_samples labelled_per_class alpha gamma preprocess shift logarithm seed
        repeats device precision download strict ground_truth out redraw shards shard
    """,
    "hub": "name models include each ground_truth preprocess shift samples path note",
    "hub.models": """
        model name label penultimate_layer classifier_layer prefix mean std size revision url repo by_hand
        arguments
    """,
    "target": _DATA_KEYS,
    "target.archives": "url md5 into inner",
    "source": _DATA_KEYS,
    "source.archives": "url md5 into inner",
    "metrics": "names",
    "truth": """
        method validation penalties learning_rates weight_decays steps batch_size repeats image_size
        checkpoint_seconds
    """,
    "experiment": "name title tables figures references fresh_cache",
    "variants": "label k samples labelled_per_class alpha gamma",
}
GROUPS = {
    "hub": "benchmark cnn cnn_both cnn_released mixed published small ssl vit",
    "target": """
        ablation aircraft caltech101 cars cifar cifar10 cifar100 digits dtd flowers folder folders food paper
        pets sun397 voc2007
    """,
    "source": "folder mini_imagenet none photos",
    "sampling": "default k0 k1 k2 k5",
    "weighting": "cnn k1 k2 k5 transformers zero_shot",
    "metrics": "all core none",
    "truth": "finetune none probe",
    "+experiment": """
        audit benchmark ensemble figure2 figure3 figure4 figure5a low_shot measures runtime sample_size ssl
        table1 table2 table3
    """,
    "+cluster": "joblib local slurm",
}
TABLES = """
    agreement regret summary paired tuning leave_out leave_out_rest stability differences measures runtime
    scores ensemble ensemble_accuracy
"""
FIGURES = "score_accuracy weight_curves rank_difference weight_grid"

_SETTINGS = "variant source preprocess k samples labelled_samples alpha gamma shift logarithm"
COLUMNS = {
    "scores": f"hub target model metric origin seed score {_SETTINGS}",
    "components": f"""
        hub target model origin seed weight_penultimate weight_classifier source_penultimate source_classifier
        target_penultimate target_classifier weight_penultimate_rows weight_penultimate_cols
        weight_classifier_rows weight_classifier_cols penultimate_width penultimate_layer classifier_layer
        {_SETTINGS}
    """,
    "agreement": f"""
        hub target metric origin seed models tau_w tau pearson pearson_w rel_at_1 rel_at_3 regret reference
        {_SETTINGS}
    """,
    "ground_truth": "hub model target accuracy",
    "timings": f"hub target model metric origin seed stage images seconds {_SETTINGS}",
}
MANIFEST_KEYS = """
    format_version created settings experiment versions devices hubs targets metrics variants models baselines
    data samples skipped_images not_measured notes
"""
VERDICT_KEYS = "metric winner shortlist first_share sentences"
