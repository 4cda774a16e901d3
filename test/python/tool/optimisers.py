"""What files go through on their way to us. Each takes a model and feeds, and gives a model."""

import logging
import tempfile
from pathlib import Path

import onnx
import onnxruntime
import onnxsim
import onnxslim
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16


def _through_a_file(write):
    def optimise(model, feeds):
        with tempfile.TemporaryDirectory() as folder:
            logging.disable(logging.WARNING)
            try:
                write(model, feeds, path := Path(folder, "model.onnx"))
            finally:
                logging.disable(logging.NOTSET)
            return onnx.load(path)

    return optimise


@_through_a_file
def _runtime(model, feeds, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(path), 4
    options.intra_op_num_threads = 1
    onnxruntime.InferenceSession(model.SerializeToString(), options)


@_through_a_file
def _dynamic(model, feeds, path):
    quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType.QUInt8)


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self._feeds = iter(feeds)

    def get_next(self):
        return next(self._feeds, None)


def _static(form, types=None):
    @_through_a_file
    def optimise(model, feeds, path):
        onnx.save(model, path)
        options = {"quant_format": form, "op_types_to_quantize": types}
        if form == quantization.QuantFormat.QOperator:
            options["activation_type"] = options["weight_type"] = quantization.QuantType.QUInt8
        quantization.quantize_static(path, path, _Calibration(feeds), **options)

    return optimise


EXACT = {
    "none": lambda model, feeds: model,
    "onnxslim": lambda model, feeds: onnxslim.slim(model),
    "onnxsim": lambda model, feeds: onnxsim.simplify(model)[0],
    "onnxruntime": _runtime,
}
ROUNDING = {
    "half": lambda model, feeds: convert_float_to_float16(model, keep_io_types=True),
    "mixed": lambda model, feeds: convert_float_to_float16(
        model, keep_io_types=True, op_block_list=["GridSample", "Floor", "Range", "Min", "Max"]
    ),
    "dynamic": _dynamic,
    "static products": _static(quantization.QuantFormat.QDQ, ["Conv", "MatMul"]),
    "static": _static(quantization.QuantFormat.QDQ),
    "operators": _static(quantization.QuantFormat.QOperator),
}
