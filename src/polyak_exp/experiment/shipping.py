"""Sending work, with the user's code and data, to a process that may share no disk with this one."""

import pickle
import sys

from polyak_exp.config import plugins
from polyak_exp.config.fingerprints import is_users
from polyak_exp.config.plugins import Sources
from polyak_exp.experiment.tasks import Work


def pack(work: Work, sources: Sources) -> bytes:
    """The user's objects travel by value; the sources serve imports that they make later."""
    import cloudpickle

    already = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if module and name not in already and getattr(module, "__name__", None) == name and is_users(module)
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return pickle.dumps((sources, cloudpickle.dumps(work)))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def unpack(parcel: bytes) -> Work:
    sources, work = pickle.loads(parcel)
    plugins.install(sources)
    result = pickle.loads(work)
    result.cancel = result.cancel.copy()
    return result
