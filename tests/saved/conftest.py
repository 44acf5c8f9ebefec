import pytest
from saved_models import with_random_head
from toys import save_checkpoint


@pytest.fixture
def tiny(tmp_path_factory):
    """Makes a tiny ResNet with a random head."""
    entry = save_checkpoint("test_resnet", tmp_path_factory.mktemp("pretrained") / "a.safetensors", size=32)
    return lambda task="classification", options="": with_random_head(entry + options, task)
