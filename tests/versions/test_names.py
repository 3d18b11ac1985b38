"""Failed imports, missing attributes and unexpected keywords, from the paste to the advice."""

import pytest

from raydoctor.versions.history import DATA, NameState, history_of, packages
from tests.support.analysis import diagnose_files, diagnose_text

SITE = "/env/lib/python3.10/site-packages"


def traceback(source, error, *inner):
    """`inner` is (file below site-packages, function, source) for each frame below the user's."""
    frames = [("/app/job.py", "<module>", source), *((f"{SITE}/{file}", *rest) for file, *rest in inner)]
    lines = [f'  File "{file}", line 7, in {function}\n    {code}\n' for file, function, code in frames]
    return f"Traceback (most recent call last):\n{''.join(lines)}{error}\n"


def said(text):
    finding = diagnose_text(text).findings[0]
    return f"{finding.summary} {finding.remedy}"


def failed_import(module, name):
    error = f"ImportError: cannot import name '{name}' from '{module}'"
    return traceback(f"from {module} import {name}", error)


def no_module(statement, module):
    return traceback(statement, f"ModuleNotFoundError: No module named '{module}'")


def keyword(call, function, name):
    return traceback(call, f"TypeError: {function}() got an unexpected keyword argument '{name}'")


def test_a_moved_name_gets_its_new_place_and_a_pin():
    text = said("ray==2.40.0\n" + failed_import("ray.air", "Checkpoint"))
    assert "was removed in Ray 2.8, and you have 2.40.0. It is now `ray.train.Checkpoint`" in text
    assert "`pip install 'ray<2.8'" in text


@pytest.mark.parametrize(
    ("paste", "pin"),
    [
        (no_module("from ray.tune.trial import Trial", "ray.tune.trial"), "'ray[tune]<2.4'"),
        (no_module("import ray.air.callbacks.mlflow", "ray.air.callbacks"), "'ray<2.4'"),
        (keyword("serve.deployment(route_prefix='/')", "deployment", "route_prefix"), "'ray[serve]<2.39'"),
    ],
)
def test_the_pin_lies_below_a_stub_that_only_raises(paste, pin):
    assert pin in said("ray==2.60.1\n" + paste)


def test_a_stub_that_raises_is_answered_too():
    error = "ValueError: `route_prefix` can no longer be specified at the deployment level."
    paste = traceback(
        "serve.deployment(**options)", error, ("ray/serve/api.py", "deployment", "raise ValueError(")
    )
    assert "stopped working in Ray 2.39" in said(paste)


def test_a_name_that_is_too_new_gets_a_floor():
    text = said("pydantic 1.10.13\n" + failed_import("pydantic", "field_validator"))
    assert "was added in pydantic 2.0, and you have 1.10.13" in text
    assert "'pydantic>=2.0'" in text


def test_a_library_is_named_with_the_release_that_no_longer_needs_the_name():
    frame = ("ray/air/util/data_batch_conversion.py", "cast", "kind = pd.errors.SettingWithCopyWarning")
    error = "AttributeError: module 'pandas.errors' has no attribute 'SettingWithCopyWarning'"
    text = said("ray==2.52.0\npandas==3.0.0\n" + traceback("ds.show()", error, frame))
    assert "Ray 2.52.0 uses `pandas.errors.SettingWithCopyWarning`, which was removed in pandas 3.0" in text
    assert "'pandas<3'" in text


def test_versions_come_from_the_bundle():
    files = {
        "hosts/a/packages.txt": "# Python 3.12.1\npyarrow==15.0.0\n",
        "text/stdin": no_module("import pyarrow.plasma", "pyarrow.plasma"),
    }
    finding = diagnose_files(files).findings[0]
    assert "was removed in pyarrow 12.0, and you have 15.0.0" in finding.summary


def test_a_pin_says_when_it_has_no_wheel_for_this_python():
    paste = no_module("import pyarrow.plasma", "pyarrow.plasma")
    assert "needs Python 3.11 or older" in said("Python 3.12.1\n" + paste)
    assert "needs Python" not in said("Python 3.10.4\n" + paste)


def test_a_pin_brings_the_pins_that_it_needs():
    error = "AttributeError: module 'pandas' has no attribute 'Int64Index'"
    assert "'pandas<2' 'numpy<2'" in said(traceback("pd.Int64Index([])", error))
    assert "numpy" not in said("numpy==1.26.4\n" + traceback("pd.Int64Index([])", error))


def test_a_name_that_getattr_may_serve_is_not_called_removed():
    text = said(traceback("np.float", "AttributeError: module 'numpy' has no attribute 'float'"))
    assert "was last defined in NumPy 1.23.5" in text
    assert "removed" not in text


def test_an_inherited_member_is_found():
    error = "AttributeError: 'MaterializedDataset' object has no attribute 'to_torch'"
    assert "'ray[data]<2.50'" in said("ray==2.55.0\n" + traceback("ds.to_torch()", error))


def test_a_pickle_is_not_blamed_on_the_code_that_loads_it():
    error = "ModuleNotFoundError: No module named 'pandas.core.indexes.numeric'"
    frame = ("ray/_private/serialization.py", "load", "obj = pickle.loads(in_band)")
    assert "A pickle refers to" in said(traceback("ray.get(ref)", error, frame))


@pytest.mark.parametrize(
    ("paste", "meant"),
    [
        (failed_import("ray.util.queue", "Qeueu"), "`Queue`"),
        (failed_import("ray.serve", "placement_group"), "`from ray.util import placement_group`"),
        (no_module("import ray.tunes", "ray.tunes"), "`tune`"),
        (keyword("ScalingConfig(num_worker=2)", "ScalingConfig.__init__", "num_worker"), "`num_workers`"),
    ],
)
def test_a_name_that_never_was_is_not_blamed_on_versions(paste, meant):
    text = said(paste)
    assert meant in text
    assert "pip install" not in text


@pytest.mark.parametrize(
    "paste",
    [
        keyword("run(app, port=80)", "run", "port"),
        keyword("pl.Trainer(num_workers=2)", "Trainer.__init__", "num_workers"),
        traceback("frame.append(row)", "AttributeError: 'DataFrame' object has no attribute 'append'"),
        traceback("self.window(3)", "AttributeError: 'Dataset' object has no attribute 'window'"),
        traceback("ray.init()", "AttributeError: module 'ray' has no attribute 'init'"),
        "ray==2.6.3\n" + failed_import("ray.air", "Checkpoint"),
        failed_import("datasets", "load_metric").rstrip() + " (/app/datasets/__init__.py)\n",
    ],
)
def test_a_lookalike_gets_no_version(paste):
    assert "pip install '" not in said(paste)


def test_what_compiled_code_may_provide_is_unknown():
    history = history_of("pyarrow")
    assert history.find("pyarrow.lib.Table", history.index("20.0.0")).state is NameState.UNKNOWN
    history = history_of("numpy")
    assert history.find("numpy.object_.imag", history.index("2.2.0")).state is not NameState.ABSENT


def test_the_data_is_small_and_names_no_host():
    assert sum(path.stat().st_size for path in DATA.iterdir()) < 3_000_000
    assert not [package for package in packages() if b"://" in history_of(package).text]


def test_a_keyword_that_is_now_passed_on_is_traced_to_its_old_owner():
    error = "TypeError: AlgorithmConfig.training() got an unexpected keyword argument 'sgd_minibatch_size'"
    frame = ("ray/rllib/algorithms/ppo/ppo.py", "training", "super().training(**kwargs)")
    text = said(traceback("config.training(sgd_minibatch_size=2)", error, frame))
    assert "`sgd_minibatch_size` of `PPOConfig.training` was last defined in Ray 2." in text


def test_a_module_that_was_not_imported_is_no_matter_of_versions():
    paste = traceback("ray.tune.run(f)", "AttributeError: module 'ray' has no attribute 'tune'")
    assert said(paste).endswith("Add `import ray.tune`.")


def test_the_cure_in_a_stubs_message_comes_before_the_pin():
    error = "AttributeError: `np.NaN` was removed in the NumPy 2.0 release. Use `np.nan` instead."
    paste = traceback("np.NaN", error, ("numpy/__init__.py", "__getattr__", "raise AttributeError("))
    remedy = diagnose_text(paste).findings[0].remedy
    assert remedy.index("`np.nan`") < remedy.index("'numpy<2'")
