"""Writes DICOM files, as scanners do."""

import io

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate

ENCODERS = {
    uid.JPEGLosslessSV1: lambda values: imagecodecs.jpeg8_encode(values, lossless=True, bitspersample=16),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda values: imagecodecs.jpeg2k_encode(
        values, codecformat="J2K", reversible=True
    ),
}


def dicom(values, syntax=uid.ExplicitVRLittleEndian, photometric="MONOCHROME2", **tags):
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2.3"
    file.set_pixel_data(np.asarray(values), photometric, 8 * values.itemsize, generate_instance_uid=False)
    if syntax == uid.RLELossless:
        file.compress(syntax, generate_instance_uid=False)
    elif syntax in ENCODERS:
        file.PixelData = encapsulate([bytes(ENCODERS[syntax](values.view(f"u{values.itemsize}")))])
        file["PixelData"].VR = "OB"
    file.file_meta.TransferSyntaxUID = syntax
    for name, value in tags.items():
        setattr(file, name, value)
    file.save_as(written := io.BytesIO(), enforce_file_format=True)
    return written.getvalue()
