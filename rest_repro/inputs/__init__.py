"""List the images of a folder, a table, Python objects or a named data set, and take seeded samples.

Every reader gives an `ImageSet`: names, `Annotations`, and the means to read one image. A `Sampler`
samples it. An image is hashed when it is sampled, and decoded only when a model needs its pixels.
For prediction, `every_image` gives an `ImageStream`, which has neither labels nor hashes.
"""

from rest_repro.inputs._every_image import every_image
from rest_repro.inputs._geometry import fit
from rest_repro.inputs._image_set import UNLABELLED, Annotations, ImageSet, counted, printable, some
from rest_repro.inputs._labels import annotations_of
from rest_repro.inputs._mirror import ROWS_PER_VISIT
from rest_repro.inputs._named import Access
from rest_repro.inputs._open import access_to, expand, expected_size, open_set, open_train_test, read_images
from rest_repro.inputs._sampler import Sampler
from rest_repro.inputs._spec import DataSpec
from rest_repro.inputs._strata import default_cap, sampling_weights, stratum_sizes
from rest_repro.inputs._stream import ImageStream, StreamedImage
from rest_repro.inputs._summary import DataSummary, summarise
