"""Times the layers that are exported as gathers, in stock ONNX Runtime and converted."""

import time

import dcnops
import onnxruntime
import torch
from point_layers import AnyShape, Discrete, Snake, Warp, exported

LAYERS = {
    "LDConv, 5 points": (AnyShape(64), 64),
    "snake, 9 points": (Snake(64), 64),
    "snake, 3 points": (Snake(64, points=3), 64),
    "warp": (Warp(64), 64),
    "warp of 3 channels": (Warp(3), 3),
    "discrete attention": (Discrete(256, queries=300, heads=8, points=(4, 4, 4)), 256),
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
    for name, (layer, channels) in LAYERS.items():
        image = torch.randn(1, channels, 80, 80)
        stock, ours = least_times(exported(layer.eval(), image), image)
        print(f"| {name} | {stock:.3g} | {ours:.3g} | {stock / ours:.1f}x |")
