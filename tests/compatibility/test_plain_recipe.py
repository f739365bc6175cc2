from cil.learner.data.readers import read_dataset
from cil.learner.method import Request
from cil.learner.mixture.recipe import configure
from cil.runtime.progress import progress_bars
from cil.tools.scenes import write_segmentation


def test_plain_features_are_the_first_recipe_so_that_models_of_it_can_merge(tmp_path):
    data = read_dataset(write_segmentation(tmp_path / "step", ["ball"], 2), progress=progress_bars(show=False))
    assert configure(Request(options={"features": "plain"}), data).recipe == {
        "layers": [3, 12],
        "channels": [128, 384],
        "centres": 4,
        "rank": 16,
        "background_centres": 64,
        "colour_reach": 38,
        "space_reach": 0.7,
    }
