import numpy as np

from rest_repro._store import Store


def test_no_damaged_byte_is_ever_misread():
    array, store = np.arange(6, dtype=np.float32).reshape(2, 3), Store("part")
    store.write("key", {"rows": 2}, {"array": array})
    (path,) = store.folder.iterdir()
    whole = path.read_bytes()
    for position in range(len(whole)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        if entry := store.read("key"):
            assert entry.header == {"rows": 2}
            np.testing.assert_array_equal(entry.arrays["array"], array, strict=True)


def test_an_entry_under_another_name_is_not_read():
    store = Store("part")
    store.write("key", 1)
    assert store.read("key").header == 1
    (store.folder / "key.entry").rename(store.folder / "other.entry")
    assert store.read("other") is None
