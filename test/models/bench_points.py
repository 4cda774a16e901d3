"""Times the layers that are exported as gathers, in stock ONNX Runtime and converted."""

import time

import dcnops
import onnxruntime
import torch
from point_layers import AnyShape, Discrete, Snake, Warp, exported


class OnTokens(Discrete):
    """At RT-DETR's sizes."""

    def __init__(self):
        super().__init__(256, queries=300, heads=8, points=(4, 4, 4))

    def forward(self, value):
        return self.attend(value, [(80, 80), (40, 40), (20, 20)])


WIDE = (1, 64, 80, 80)
LAYERS = {
    "LDConv, 5 points": (AnyShape(64), WIDE),
    "snake, 9 points": (Snake(64), WIDE),
    "snake, 3 points": (Snake(64, points=3), WIDE),
    "warp": (Warp(64), WIDE),
    "warp of 3 channels": (Warp(3), (1, 3, 360, 640)),
    "warp of 1 channel": (Warp(1), (1, 1, 360, 640)),
    "discrete attention": (OnTokens(), (1, 8400, 256)),
}


def least_times(model, image, turns=15):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    kinds = (onnxruntime.InferenceSession, dcnops.InferenceSession)
    times = {kind(model.SerializeToString(), options): [] for kind in kinds}
    for _ in range(turns):
        for session, own in times.items():
            start = time.thread_time()
            session.run(None, {"image": image.numpy()})
            own.append(time.thread_time() - start)
    return [1e3 * min(own) for own in times.values()]


if __name__ == "__main__":
    print("| Layer | Stock, ms | Converted, ms | Speed-up |\n|---|--:|--:|--:|")
    for name, (layer, shape) in LAYERS.items():
        image = torch.randn(shape)
        stock, ours = least_times(exported(layer.eval(), image), image)
        print(f"| {name} | {stock:.3g} | {ours:.3g} | {stock / ours:.1f}x |")
