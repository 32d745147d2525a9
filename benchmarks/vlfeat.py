"""VLFeat 0.9.21 through ctypes. It is Debian's libvlfeat-dev."""

import ctypes
from ctypes import POINTER, c_double, c_float, c_int, c_size_t, c_void_p
from ctypes.util import find_library

import numpy as np

_vl = ctypes.CDLL(find_library("vl") or "libvl.so")


class _Dsift(ctypes.Structure):
    """The start of VlDsiftFilter; its setters are inline functions, which the library lacks."""

    _fields_ = (
        ("size_and_steps", c_int * 4),
        ("first", c_int * 2),
        ("last", c_int * 2),
        ("geometry", c_int * 5),
        ("is_flat", c_int),
        ("window", c_double),
        ("count", c_int),
        ("length", c_int),
        ("frames", c_void_p),
        ("values", POINTER(c_float)),
    )


_vl.vl_dsift_new_basic.restype = POINTER(_Dsift)


def _address(array):
    return array.ctypes.data_as(c_void_p)


def dense_sift(image, patch, step):
    """Return flat-window descriptors on tellapart's grid; half a pixel off for even cells."""
    cell, plane = patch // 4, np.ascontiguousarray(image, np.float32)
    handle = _vl.vl_dsift_new_basic(image.shape[1], image.shape[0], step, cell)
    state = handle.contents
    state.is_flat, state.first[:] = 1, [cell // 2] * 2
    state.last[:] = [side - 1 - (cell - 1) // 2 for side in image.shape[::-1]]
    _vl._vl_dsift_update_buffers(handle)
    _vl.vl_dsift_process(handle, _address(plane))
    values = np.ctypeslib.as_array(state.values, (state.count, state.length)).copy()
    _vl.vl_dsift_delete(handle)
    return values


_FLOAT = 1  # VL_TYPE_FLOAT


def fisher(rows, weights, means, variances):
    """Return the improved Fisher vector, as (atoms, 2, features)."""
    out = np.empty((2, *means.shape), np.float32)
    sizes = c_size_t(means.shape[1]), c_size_t(len(means))
    model = _address(means), *sizes, _address(variances), _address(weights)
    _vl.vl_fisher_encode(_address(out), _FLOAT, *model, _address(rows), c_size_t(len(rows)), 3)
    return out.transpose(1, 0, 2)


def vlad(rows, centres):
    """Return VLAD with square roots and unit blocks.

    The assignment is a matrix product, which is faster than VLFeat's own search.
    """
    nearest = (np.square(centres).sum(axis=1) / 2 - rows @ centres.T).argmin(axis=1)
    shares, out = np.zeros((len(rows), len(centres)), np.float32), np.empty_like(centres)
    shares[np.arange(len(rows)), nearest] = 1
    model = _address(centres), c_size_t(centres.shape[1]), c_size_t(len(centres))
    _vl.vl_vlad_encode(
        _address(out), _FLOAT, *model, _address(rows), c_size_t(len(rows)), _address(shares), 3
    )
    return out


def one_thread():
    """Keep the calling thread's encodings serial, so that images can be spread over threads."""
    _vl.vl_set_num_threads(c_size_t(1))
