"""Running Python as on a processor without the optional vector instructions, which libraries choose between."""

import ctypes
import io
import os
import platform
import re
import subprocess
import sys

import cv2
import numpy as np
import simplejpeg
from numpy._core._multiarray_umath import __cpu_dispatch__, __cpu_features__
from PIL import Image

X86 = platform.machine() == "x86_64"
# OpenCV puts * before a feature that it chooses as it runs, and ? after one that it cannot use.
_OPENCV_FEATURE = re.compile(r"\*([\w.-]+)(\??)")
# The leaf, register and bit of each in <sys/platform/x86.h>.
_GLIBC_FEATURES = {"FMA": (0, 2, 12), "AVX": (0, 2, 28), "AVX2": (1, 1, 5), "AVX512F": (1, 1, 16)}


def _glibc_features():
    leaf = getattr(ctypes.CDLL(None), "__x86_get_cpuid_feature_leaf", None)
    if not leaf:
        return []
    leaf.restype = ctypes.POINTER(ctypes.c_uint * 8)  # four registers of what is there, and four of what is in use
    return [name for name, (n, register, bit) in _GLIBC_FEATURES.items() if leaf(n).contents[4 + register] >> bit & 1]


def _jpeg_decoders():
    """libjpeg-turbo does not say which code it runs. But its vector code clips a pixel of 763, and its C wraps it."""
    file = io.BytesIO()
    Image.new("L", (8, 8), 255).save(file, "JPEG", quality=100)
    data = bytearray(file.getvalue())
    data[data.index(b"\xff\xdb") + 5] = 5  # the step by which a block's mean is quantised
    pixels = {"simplejpeg": simplejpeg.decode_jpeg(data, "gray"), "Pillow": np.asarray(Image.open(io.BytesIO(data)))}
    return [name for name, values in pixels.items() if values.any()]


def in_use():
    """For each library, what it has chosen in this process."""
    opencv = [name for name, off in _OPENCV_FEATURE.findall(cv2.getCPUFeaturesLine()) if not off]
    return {
        "NumPy": [name for name in __cpu_dispatch__ if __cpu_features__[name]],
        "OpenCV": opencv + ["IPP"] * cv2.ipp.useIPP(),
        "libjpeg-turbo": _jpeg_decoders(),
        "glibc": _glibc_features(),
    }


def run_without(code, *arguments):
    """Run `code` in a new interpreter, which first checks that all of `in_use` is off."""
    variables = {
        "NPY_DISABLE_CPU_FEATURES": " ".join(__cpu_dispatch__),
        "OPENCV_CPU_DISABLE": ",".join(name for name, _ in _OPENCV_FEATURE.findall(cv2.getCPUFeaturesLine())),
        "OPENCV_IPP": "disabled",
        "JSIMD_FORCENONE": "1",
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=" + ",".join(f"-{name}" for name in _GLIBC_FEATURES),
        "PYTHONHASHSEED": "7",
    } | ({"OPENBLAS_CORETYPE": "Nehalem"} if X86 else {})
    check = f"import runpy\nused = runpy.run_path({__file__!r})['in_use']()\nassert not any(used.values()), used"
    subprocess.run([sys.executable, "-c", f"{check}\n{code}", *arguments], env=os.environ | variables, check=True)
