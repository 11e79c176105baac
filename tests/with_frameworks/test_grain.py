import grain
import numpy as np

import snapshot


def test_grain_takes_a_snapshot_as_a_random_access_source(tmp_path):
    snapshot.write(tmp_path, {"n": np.arange(100), "x": np.arange(200).reshape(100, 2)})
    dataset = grain.MapDataset.source(snapshot.open(tmp_path)).shuffle(seed=1).batch(10)
    batches = list(dataset.to_iter_dataset())
    assert sorted(np.concatenate([batch["n"] for batch in batches])) == list(range(100))
    assert all((batch["x"][:, 0] == 2 * batch["n"]).all() for batch in batches)


def test_a_grain_checkpoint_resumes_on_the_snapshot_opened_again(tmp_path):
    def records():
        sampler = grain.samplers.IndexSampler(20, shuffle=True, seed=1, num_epochs=1)
        return iter(grain.DataLoader(data_source=snapshot.open(tmp_path), sampler=sampler))

    snapshot.write(tmp_path, np.arange(20))
    first, second = records(), records()
    seen = [next(first) for _ in range(5)]
    second.set_state(first.get_state())
    assert sorted([*seen, *second]) == list(range(20))
