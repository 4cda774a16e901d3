"""Seeded random layers of every kind, each with its right result."""

import inspect
import random
from dataclasses import dataclass

import numpy as np

from . import reference
from .layers import Layer

OFFSET_GROUP = ("offset_group", "deform_groups", "deformable_group", "deformable_groups")


@dataclass
class Window:
    kernel: list
    strides: list
    dilations: list
    pads: list
    auto_pad: str
    input: list
    output: list


class Draw(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.numpy = np.random.default_rng(seed)

    def normal(self, *shape, deviation=1):
        """Multiples of 1/64, which float16 holds, and whose sums hit a border's jump exactly."""
        return np.round(self.numpy.normal(0, deviation, shape) * 64) / 64

    def window(self, *, automatic=True, symmetric=False):
        def pair(least, most):
            first = self.randint(least, most)
            return [first, self.choice([first, self.randint(least, most)])]

        kernel, strides, dilations = pair(1, 4), pair(1, 3), pair(1, 2)
        reach = (np.array(kernel) - 1) * dilations + 1
        size = reach + pair(0, 9)
        pads = np.array(pair(0, 2))
        pads = np.concatenate([pads, pads if symmetric else self.choice([pads, pair(0, 2)])])
        mode = self.choice(["NOTSET"] * 5 + ["VALID", "SAME_UPPER", "SAME_LOWER"] * automatic)
        if mode == "VALID":
            pads *= 0
        elif mode != "NOTSET":
            total = np.maximum((np.ceil(size / strides) - 1) * strides + reach - size, 0).astype(
                int
            )
            halves = [total // 2, total - total // 2]
            pads = np.concatenate(halves if mode == "SAME_UPPER" else halves[::-1])
        output = (size + pads[:2] + pads[2:] - reach) // strides + 1
        return Window(kernel, strides, dilations, pads.tolist(), mode, [*size], [*output])

    def spell_pair(self, stem, others, pair, default=None):
        forms = [{name: pair} for name in (stem, *others)]
        forms += [{f"{stem}_h": kind(pair[0]), f"{stem}_w": kind(pair[1])} for kind in (int, str)]
        if pair[0] == pair[1]:
            forms += [{stem: pair[0]}, {stem: pair[:1]}]
        return self.choice(forms + [{}] * (pair == default))

    def spell_window(self, window):
        top, left, bottom, right = window.pads
        paddings = [{"pads": window.pads}, {"pads": window.pads, "auto_pad": "NOTSET"}]
        if window.auto_pad != "NOTSET":
            paddings = [{"auto_pad": window.auto_pad}]
        elif (top, left) == (bottom, right):
            paddings.append({"padding": [top, top, left, left]})
            paddings += [self.spell_pair(s, [], [top, left], [0, 0]) for s in ("pad", "padding")]
        return {
            **self.choice(paddings),
            **self.spell_pair("kernel", ["kernel_shape", "kernel_size"], window.kernel),
            **self.spell_pair("stride", ["strides"], window.strides, [1, 1]),
            **self.spell_pair("dilation", ["dilations"], window.dilations, [1, 1]),
        }

    def optional(self, name, value, default):
        return {} if value == default and self.random() < 0.7 else {name: value}

    def border(self):
        border = self.choice(["zero", "clamp", "clamp_inside"])
        return border, self.optional("border", border, "zero")

    def finish(self, layer, result, default_layout):
        """Gives a channels-first layer an activation, a layout and a type."""
        name, function = self.choice(list(reference.ACTIVATIONS.items()))
        used = list(inspect.signature(function).parameters)[1:]
        given = {k: v for k, v in {"alpha": 0.25, "beta": 0.75}.items() if k in used}
        given = {k: v for k, v in given.items() if self.random() < 0.5}
        layout = self.choice(["nchw", "nhwc"])
        layer = layer.with_attributes(
            **self.optional("activation", name, "none"),
            **{f"activation_{k}": v for k, v in given.items()},
            **self.optional("layout", layout, default_layout),
        )
        result = function(result, **given)
        if layout == "nhwc":
            maps = {k: v for k, v in layer.arrays().items() if k not in ("W", "B")}
            layer = layer.with_inputs(**{k: v.transpose(0, 2, 3, 1) for k, v in maps.items()})
            result = result.transpose(0, 2, 3, 1)
        return layer.astype(self.choice([np.float32, np.float16])), result

    def convolution_inputs(self, window):
        """Returns them with the group and offset group counts."""
        n, groups, offset_groups = self.randint(1, 2), self.randint(1, 3), self.randint(1, 4)
        channels = int(np.lcm(groups, offset_groups)) * self.choice([1, 2, 3, 8])
        outputs = groups * self.choice([1, 2, 7, 20])
        if self.random() < 0.1:
            groups = outputs = channels
        points = offset_groups * window.kernel[0] * window.kernel[1]
        inputs = {
            "X": self.normal(n, channels, *window.input),
            "offset": self.normal(n, 2 * points, *window.output, deviation=2),
            "mask": self.choice([None, *[self.normal(n, points, *window.output)] * 2]),
            "W": self.normal(outputs, channels // groups, *window.kernel, deviation=0.2),
            "B": self.choice([None, self.normal(outputs)]),
        }
        return inputs, groups, offset_groups

    def convolution(self):
        window = self.window()
        inputs, groups, offset_groups = self.convolution_inputs(window)
        border, attributes = self.border()
        attributes |= self.spell_window(window)
        attributes |= self.optional(self.choice(["group", "groups"]), groups, 1)
        attributes |= self.choice([{}, {self.choice(OFFSET_GROUP): offset_groups}])
        x, offset, mask, w, b = inputs.values()
        op_type = "DeformableConv" if mask is None else self.choice(["DCNv2", "DCNv2Packed"])
        if op_type == "DCNv2Packed":
            inputs["offset"] = np.concatenate([offset, mask], 1)
        if op_type != "DCNv2":
            del inputs["mask"]
        if mask is not None and self.random() < 0.5:
            attributes["mask_logits"] = 1
            mask = reference.sigmoid(mask)
        if b is None and self.random() < 0.5:
            del inputs["B"]
        constants = self.choice([("W", "B"), ("W", "B"), ("W",), ("B",), ()])
        result = reference.convolution(x, offset, mask, w, b, window, border)
        return self.finish(Layer(op_type, inputs, attributes, constants=constants), result, "nchw")

    def aggregation(self):
        window = self.window()
        n, groups, width = self.randint(1, 2), self.randint(1, 4), self.choice([1, 3, 8, 16])
        remove_center = window.kernel == [3, 3] and self.random() < 0.7
        points = window.kernel[0] * window.kernel[1] - remove_center
        scale, softmax = self.choice([1.0, 0.5, 2.0, 2]), self.randint(0, 1)
        border, attributes = self.border()
        attributes |= self.spell_window(window) | self.optional("group", groups, 1)
        attributes |= self.optional("offset_scale", scale, 1) | self.optional("softmax", softmax, 0)
        attributes |= self.optional("remove_center", int(remove_center), 0)
        attributes |= self.choice([{}, {"group_channels": width}, {"channels": groups * width}])

        x = self.normal(n, groups * width, *window.input)
        offset = self.normal(n, groups, points, 2, *window.output, deviation=2)
        mask = self.normal(n, groups, points, *window.output)
        flat = (n, -1, *window.output)
        if self.random() < 0.5:
            inputs = {"X": x, "offset": offset.reshape(flat), "mask": mask.reshape(flat)}
            layer = Layer("DCNv3", inputs, attributes)
        else:
            packed = np.concatenate([offset.reshape(n, groups, *flat[1:]), mask], 2).reshape(flat)
            fillers = np.full((n, self.randint(0, 7), *window.output), np.nan)
            inputs = {"X": x, "offset_mask": np.concatenate([packed, fillers], 1)}
            layer = Layer("DCNv4", inputs, attributes)
        mask = reference.softmax(mask, 2) if softmax else mask
        result = reference.aggregation(x, offset, mask, window, scale, remove_center, border)
        return self.finish(layer, result, "nhwc")

    def attention(self):
        n, queries, heads = self.randint(1, 2), self.randint(1, 60), self.randint(1, 4)
        levels, joined, softmax = self.randint(1, 4), self.random() < 0.5, self.randint(0, 1)
        sizes = self.numpy.integers(1, 9, (levels, 2))
        points = [self.randint(1, 5) for _ in sizes] if joined else [self.randint(1, 4)] * levels
        border, attributes = self.border()
        attributes |= self.optional("softmax", softmax, 0)
        if joined or self.random() < 0.2:
            attributes["points"] = points

        tokens = np.prod(sizes, 1)
        value = self.normal(n, tokens.sum(), heads, self.choice([1, 6, 24, 32]))
        locations = 0.5 + self.normal(n, queries, heads, sum(points), 2, deviation=0.4)
        weights = self.normal(n, queries, heads, sum(points))
        shape = weights.shape if joined else (n, queries, heads, levels, points[0])
        integer = self.choice([np.int64, np.int32])
        inputs = {
            "value": value,
            "spatial_shapes": sizes.astype(integer),
            "level_start_index": (np.cumsum(tokens) - tokens).astype(integer),
            "sampling_locations": locations.reshape(*shape, 2),
            "attention_weights": self.choice([weights, weights.reshape(shape)]),
        }
        weights = reference.softmax(weights, 3) if softmax else weights
        result = reference.attention(value, sizes, points, locations, weights, border)
        constants = self.choice([(), ("spatial_shapes", "level_start_index")])
        layer = Layer("DeformableAttention", inputs, attributes, constants=constants)
        return layer.astype(self.choice([np.float32, np.float16])), result

    def activation(self):
        x = self.normal(*[self.randint(1, 14) for _ in range(self.randint(1, 5))], deviation=4)
        alpha = self.choice([1.0, 0.5, 1.75])
        if self.random() < 0.5:
            layer = Layer("Swish", {"X": x}, self.optional("alpha", alpha, 1))
            result = reference.ACTIVATIONS["swish"](x, alpha)
        else:
            layer, result = Layer("HardSwish", {"X": x}), reference.ACTIVATIONS["hard_swish"](x)
        return layer.astype(self.choice([np.float32, np.float16])), result


KINDS = ("convolution", "aggregation", "attention", "activation")


def draw(kind, seed):
    return getattr(Draw(seed), kind)()
