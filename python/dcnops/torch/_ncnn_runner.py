"""A program that runs the model in a folder, and saves the blobs that blobs.txt lists.

ncnn's Python package lacks our adapter. Here its layers read the same parameters and weights from
the files, and call the same kernels through dcnops.numpy, at full precision.
"""

import sys
from pathlib import Path
from typing import Any

import ncnn
import numpy as np

import dcnops.numpy as ops


class Layer(ncnn.Layer):
    def load_param(self, pd: Any) -> int:
        self.ints = [pd.get(key, 0) for key in range(21)]
        self.scale = pd.get(19, 1.0)
        self.levels = pd.get(21, ncnn.Mat())
        self.kernel, dilation, stride, padding = (
            (self.ints[key + 10], self.ints[key]) for key in (1, 2, 3, 4)
        )
        self.window: dict[str, Any] = {"dilation": dilation, "stride": stride, "padding": padding}
        return 0

    def forward(self, inputs: list[Any], outputs: list[Any], options: Any) -> int:
        result = np.ascontiguousarray(self.compute(*[np.array(mat)[None] for mat in inputs])[0])
        outputs[0].clone_from(ncnn.Mat(result), options.blob_allocator)
        return 0


class Convolution(Layer):
    def load_model(self, weights: Any) -> int:
        tagged, raw = 0, 1
        flat = np.array(weights.load(self.ints[6], tagged))
        self.weight = flat.reshape(self.ints[0], -1, *self.kernel)
        self.bias = np.array(weights.load(self.ints[0], raw)) if self.ints[5] else None
        return 0

    def compute(self, x: Any, offset: Any, mask: Any = None) -> Any:
        # The function would infer the groups from these, where the adapter checks them.
        channels = self.ints[7] * self.weight.shape[1], self.ints[8] * 2 * self.weight[0, 0].size
        if (x.shape[1], offset.shape[1]) != channels:
            raise ValueError(f"the image and offset are {x.shape[1:]} and {offset.shape[1:]}")
        return ops.deform_conv2d(x, offset, self.weight, self.bias, mask=mask, **self.window)


class Aggregation(Layer):
    def compute(self, *inputs: Any) -> Any:
        function: Any = ops.dcn_v3 if self.type == "dcnops.DCNv3" else ops.dcn_v4
        return function(
            *inputs,
            **self.window,
            kernel_size=self.kernel,
            groups=self.ints[7],
            softmax=self.ints[18],
            offset_scale=self.scale,
            remove_center=self.ints[20],
        )


class Attention(Layer):
    def compute(self, *inputs: Any) -> Any:
        levels = np.array(self.levels).view(np.int32).reshape(-1, 4)
        value, locations, weights = (x.reshape(*x.shape[:2], self.ints[7], -1) for x in inputs)
        return ops.deformable_attention(
            value,
            levels[:, :2],
            levels[:, 2],
            locations.reshape(*locations.shape[:3], -1, 2),
            weights,
            points=levels[:, 3].tolist(),
            softmax=bool(self.ints[18]),
        )


def main(folder: Path) -> None:
    net, layers = ncnn.Net(), []

    def register(name: str, kind: type[Layer]) -> None:
        def create() -> Layer:
            layers.append(kind())  # ncnn holds no reference.
            return layers[-1]

        net.register_custom_layer(f"dcnops.{name}", create, lambda _: None)

    register("DeformConv", Convolution)
    register("DCNv3", Aggregation)
    register("DCNv4", Aggregation)
    register("DeformableAttention", Attention)
    net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = False
    net.opt.num_threads = 1
    if net.load_param(f"{folder}/model.ncnn.param") or net.load_model(f"{folder}/model.ncnn.bin"):
        sys.exit("the model does not load")

    with net, net.create_extractor() as extractor:
        for i, array in enumerate(np.load(folder / "inputs.npz").values()):
            array = np.ascontiguousarray(array)
            extractor.input(f"in{i}", ncnn.Mat(array).clone())
        for blob in (folder / "blobs.txt").read_text().split():
            status, mat = extractor.extract(blob)
            if status or mat.empty():
                sys.exit(f"extracting blob {blob} returned {status}")
            np.save(folder / f"{blob}.npy", mat.numpy(batch_index=0))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
