"""The examples' steps in JAX and PyTorch, from weights with Tensorlang's names.

A JAX model gives its first state and `update(state, step count, key, inputs...) -> (state, result)`.
"""

import math
from functools import partial

import numpy as np


def schedule(xp, t, rate, steps, warm_up=1):
    return rate * xp.cos(math.pi / 2 * xp.minimum(t / steps, 1)) ** 2 * xp.minimum((t + 1) / warm_up, 1)


def resnet_features(x, conv, relu):
    """`conv(name, x, stride)` includes its batch norm."""
    x = relu(conv("stem", x, 1))
    for i, stride in enumerate((1, 2, 2)):
        y = conv(f"blocks.{i}.second", relu(conv(f"blocks.{i}.first", x, stride)), 1)
        x = relu(y + (conv(f"blocks.{i}.shortcut", x, stride) if i else x))
    return x


def transformer_logits(x, dense, norm, attend, gelu):
    for block in ("blocks.0", "blocks.1"):
        h = norm(f"{block}.norm", x)
        x = x + dense(f"{block}.output", attend(*(dense(f"{block}.{part}", h) for part in ("query", "key", "value"))))
        x = x + dense(f"{block}.mlp.2", gelu(dense(f"{block}.mlp.1", norm(f"{block}.mlp.0", x))))
    return dense("head.1", norm("head.0", x))


# The cosines and sines of the rotary positions, as <positions, 1, pairs>.
_ANGLES = np.arange(64)[:, None, None] * 1000 ** (-np.arange(8) / 8)
TURNS = np.float32([np.cos(_ANGLES), np.sin(_ANGLES)])


def zeros_like(weights):
    return {name: np.zeros_like(w) for name, w in weights.items()}


def with_moments(weights):
    return weights, zeros_like(weights), zeros_like(weights)


def adam(state, g, t, rate, beta1=0.9, decay=0):
    p, m, v = state
    m = {k: beta1 * m[k] + (1 - beta1) * g[k] for k in p}
    v = {k: 0.999 * v[k] + 0.001 * g[k] ** 2 for k in p}
    stride, unbias = rate / (1 - beta1 ** (t + 1)), 1 / (1 - 0.999 ** (t + 1))
    kept = {k: w * (1 - rate * decay) if decay and k.endswith(".w") else w for k, w in p.items()}
    return {k: kept[k] - stride * m[k] / ((v[k] * unbias) ** 0.5 + 1e-8) for k in p}, m, v


def dense(p, name, x):
    y = x @ p[f"{name}.w"]
    return y + p[f"{name}.b"] if f"{name}.b" in p else y


def cross_entropy(jax, logits, labels):
    return -jax.numpy.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def jax_resnet(jax, jnp, weights):
    def loss(p, images, labels):
        def conv(name, x, stride):
            layout = ("NHWC", "HWIO", "NHWC")
            x = jax.lax.conv_general_dilated(x, p[f"{name}.conv.w"], (stride, stride), "SAME", None, None, layout)
            mean, variance = seen[f"{name}.norm.gain"] = jnp.stack([x.mean((0, 1, 2)), x.var((0, 1, 2))])
            return (x - mean) * (p[f"{name}.norm.gain"] * jax.lax.rsqrt(variance + 1e-5)) + p[f"{name}.norm.bias"]

        seen = {}
        features = resnet_features(images / 255, conv, jax.nn.relu).mean((1, 2))
        return cross_entropy(jax, dense(p, "head", features), labels), seen

    def update(state, t, key, images, labels):
        p, v, running = state
        (value, seen), g = jax.value_and_grad(loss, has_aux=True)(p, images, labels)
        g = {k: g[k] + 5e-4 * p[k] if k.endswith(".w") else g[k] for k in p}
        v = {k: 0.9 * v[k] + g[k] for k in p}
        rate = schedule(jnp, t, 0.1, 448, 44.8)
        running = {k: 0.9 * running[k] + 0.1 * seen[k] for k in running}
        return ({k: p[k] - rate * (g[k] + 0.9 * v[k]) for k in p}, v, running), value

    running = {k: np.stack([0 * w, w]) for k, w in weights.items() if k.endswith(".gain")}
    return (weights, zeros_like(weights), running), update


def jax_transformer(jax, jnp, weights):
    def rotated(x):
        (a, b), (cos, sin) = jnp.split(x, 2, -1), TURNS
        return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1)

    def attend(*qkv):
        q, k, v = (x.reshape(16, 64, 4, 16) for x in qkv)
        q, k, v = (x.swapaxes(1, 2) for x in (rotated(q), rotated(k), v))
        scores = jnp.where(np.tri(64, dtype=bool), q @ k.mT / 4, -jnp.inf)
        return (jax.nn.softmax(scores) @ v).swapaxes(1, 2).reshape(16, 64, 64)

    def loss(p, passages):
        def norm(name, x):
            return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * p[f"{name}.gain"]

        logits = transformer_logits(p["embed.w"][passages[:, :-1]], partial(dense, p), norm, attend, jax.nn.gelu)
        return cross_entropy(jax, logits, passages[:, 1:])

    def update(state, t, key, passages):
        value, g = jax.value_and_grad(loss)(state[0], passages)
        scale = 1 / jnp.maximum(1, jnp.sqrt(sum((each**2).sum() for each in g.values())))
        return adam(state, {k: g[k] * scale for k in g}, t, schedule(jnp, t, 0.005, 1000, 50), decay=0.1), value

    return with_moments(weights), update


def jax_gan(jax, jnp, weights):
    def network(p, name, x):
        for i in range(2):
            x = jax.nn.leaky_relu(dense(p, f"{name}.{i}", x), 0.2)
        return dense(p, f"{name}.2", x)

    def mistaken(critic, real, fake):
        scores, backward = jax.vjp(partial(network, critic, "critic"), fake)
        steepness = (backward(jnp.ones_like(scores))[0] ** 2).mean()
        on_real = jax.nn.softplus(-network(critic, "critic", real)).mean()
        return on_real + jax.nn.softplus(scores).mean() + 0.1 * steepness

    def caught(generator, critic, noise):
        return jax.nn.softplus(-network(critic, "critic", network(generator, "generator", noise))).mean()

    def update(state, t, key, real):
        critic, generator = state
        noise, rate = jax.random.normal(key, (2, len(real), 8)), schedule(jnp, t, 0.002, 5000)
        first, g = jax.value_and_grad(mistaken)(critic[0], real, network(generator[0], "generator", noise[0]))
        critic = adam(critic, g, t, rate, 0.5)
        second, g = jax.value_and_grad(caught)(generator[0], critic[0], noise[1])
        return (critic, adam(generator, g, t, rate, 0.5)), first + second

    parts = ({k: w for k, w in weights.items() if k.startswith(name)} for name in ("critic", "generator"))
    return tuple(map(with_moments, parts)), update


def jax_hmc(jax, jnp, weights):
    def energy(x):
        return (x[0] ** 2 + ((x[1:] - (x[0] ** 2 - 1) / 2) ** 2).sum()) / 2

    def transition(x, p, u):
        def leap(_, state):
            p = state[1] - stride * slope(state[0])
            return state[0] + stride * p, p

        stride, slope = 0.3 * (0.5 + u[0]), jax.grad(energy)
        y, q = jax.lax.fori_loop(0, 20, leap, (x, p + stride / 2 * slope(x)))
        q -= stride / 2 * slope(y)
        accepted = jnp.log(u[1]) < energy(x) + p @ p / 2 - energy(y) - q @ q / 2
        return accepted, jnp.where(accepted, y, x)

    def update(_, t, key, x):
        first, second = jax.random.split(key)
        accepted, x = jax.vmap(transition)(
            x, jax.random.normal(first, x.shape), jax.random.uniform(second, (len(x), 2))
        )
        return (), accepted.mean() + (x * x).mean()

    return (), update


def jax_ode(jax, jnp, weights):
    def loss(p, times, counts):
        def slope(y):
            return y * jnp.stack([r[0] - r[1] * y[1], r[2] * y[0] - r[3]])

        def attempt(to, state):
            t, y, h, k1 = state
            dt = jnp.minimum(h, to - t)
            k2 = slope(y + dt / 2 * k1)
            k3 = slope(y + dt * 3 / 4 * k2)
            new = y + dt * (2 * k1 + 3 * k2 + 4 * k3) / 9
            k4 = slope(new)
            error = abs(dt * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * k4) / 72 / (1 + abs(y))).max() / 1e-6
            error = jax.lax.stop_gradient(error)
            t, y, k1 = (jnp.where(error <= 1, *pair) for pair in ((t + dt, t), (new, y), (k4, k1)))
            return t, y, jnp.where(t < to, dt * jnp.clip(0.9 * error ** (-1 / 3), 0.2, 5), h), k1

        def advance(state, span):
            first = (span[0], *state, slope(state[0]))
            _, y, h, _ = jax.lax.while_loop(lambda state: state[0] < span[1], partial(attempt, span[1]), first)
            return (y, h), y

        r, start = jnp.exp(p["logRates"]), jnp.exp(p["logStart"])
        _, path = jax.lax.scan(advance, (start, times[1] - times[0]), (times[:-1], times[1:]))
        return (((jnp.log(jnp.vstack([start, path])) - jnp.log(counts)) ** 2).mean(),) * 2

    def update(state, t, key, times, counts):
        # JAX cannot reverse a while loop. For six unknowns, forward mode is the natural choice anyway.
        g, value = jax.jacfwd(loss, has_aux=True)(state[0], times, counts)
        return adam(state, g, t, schedule(jnp, t, 0.05, 500)), value

    return with_moments(weights), update


JAX = {"resnet": jax_resnet, "transformer": jax_transformer, "gan": jax_gan, "hmc": jax_hmc, "ode": jax_ode}


def jax_step(name, weights, inputs, steps):
    """A function that takes `steps` steps in one compiled call, with its state donated."""
    import jax

    jax.config.update("jax_enable_x64", name == "ode")
    first, update = JAX[name](jax, jax.numpy, weights)
    state, inputs = jax.device_put(((first, np.int32(0)), inputs))

    @partial(jax.jit, donate_argnums=0)
    def compiled(state, inputs):
        def one(state, _):
            model, t = state
            model, result = update(model, t, jax.random.fold_in(jax.random.key(0), t), *inputs)
            return (model, t + 1), result

        return jax.lax.scan(one, state, length=steps) if steps > 1 else one(state, None)

    def step():
        nonlocal state
        state, result = compiled(state, inputs)
        return result

    return step


def torch_step(p, loss, optimiser, decay, rates, clip=False):
    """`optimiser` takes the groups of parameters, of which the first is decayed."""
    import torch

    groups = [
        {"params": [w for k, w in p.items() if k.endswith(".w") == decayed], "weight_decay": decay * decayed}
        for decayed in (True, False)
    ]
    optimiser, t = optimiser(groups, fused=True), 0

    def step():
        nonlocal t
        for group in optimiser.param_groups:
            group["lr"] = float(schedule(np, t, *rates))
        optimiser.zero_grad()
        (value := loss()).backward()
        if clip:
            torch.nn.utils.clip_grad_norm_(p.values(), 1, foreach=True)
        optimiser.step()
        t += 1
        return value.detach()

    return step


def torch_resnet(weights, images, labels):
    import torch
    import torch.nn.functional as F

    p = {k: torch.tensor(w) for k, w in weights.items()}
    p |= {k: w.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last) for k, w in p.items() if w.ndim == 4}
    running = {k: (torch.zeros_like(w), torch.ones_like(w)) for k, w in p.items() if k.endswith(".gain")}
    p = {k: w.requires_grad_() for k, w in p.items()}
    images, labels = torch.tensor(images).permute(0, 3, 1, 2), torch.tensor(labels).long()

    def conv(name, x, stride):
        w, gain = p[f"{name}.conv.w"], f"{name}.norm.gain"
        if stride == 2 and w.shape[-1] == 3:
            x = F.conv2d(F.pad(x, (0, 1, 0, 1)), w, stride=2)  # "SAME" pads only the far side here
        else:
            x = F.conv2d(x, w, stride=stride, padding=w.shape[-1] // 2)
        return F.batch_norm(x, *running[gain], p[gain], p[f"{name}.norm.bias"], training=True)

    def loss():
        return F.cross_entropy(dense(p, "head", resnet_features(images / 255, conv, F.relu_).mean((2, 3))), labels)

    return torch_step(p, loss, partial(torch.optim.SGD, momentum=0.9, nesterov=True), 5e-4, (0.1, 448, 44.8))


def torch_transformer(weights, passages):
    import torch
    import torch.nn.functional as F

    p = {k: w if k == "embed.w" else w.T.copy() for k, w in weights.items()}
    p = {k: torch.tensor(w, requires_grad=True) for k, w in p.items()}
    passages, (cos, sin) = torch.tensor(passages).long(), torch.tensor(TURNS)

    def rotated(x):
        a, b = x.chunk(2, -1)
        return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)

    def attend(*qkv):
        q, k, v = (x.view(16, 64, 4, 16) for x in qkv)
        q, k, v = (x.transpose(1, 2) for x in (rotated(q), rotated(k), v))
        return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).reshape(16, 64, 64)

    def loss():
        logits = transformer_logits(
            F.embedding(passages[:, :-1], p["embed.w"]),
            lambda name, x: F.linear(x, p[f"{name}.w"], p.get(f"{name}.b")),
            lambda name, x: F.rms_norm(x, (64,), p[f"{name}.gain"], 1e-5),
            attend,
            partial(F.gelu, approximate="tanh"),
        )
        return F.cross_entropy(logits.flatten(0, 1), passages[:, 1:].flatten())

    return torch_step(p, loss, torch.optim.AdamW, 0.1, (0.005, 1000, 50), clip=True)


TORCH = {"resnet": torch_resnet, "transformer": torch_transformer}
