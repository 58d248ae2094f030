"""Small policies in the layouts of other tools' exporters, and what ONNX Runtime makes of them."""

import json
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnxruntime
from devkit.shell import ROOT
from onnx_kit import loaded, model_of

SHARED = ROOT.parent / "shared" / "onnx"
AGENTS, DECISIONS = 5, 3


@dataclass
class Layout:
    """`expect` gives one agent's actions from the outputs, with logits in place of a choice."""

    observations: dict
    """For each declaration, the input that it is, or a function that gives it from the inputs."""
    actions: list
    expect: object
    graph: str = ""
    weights: dict = field(default_factory=dict)
    states: dict = field(default_factory=dict)
    """For each input that is a state, the output that follows it."""
    logits: tuple = ()
    """Values inside the graph that `expect` needs."""
    draws: bool = False


def logits(values):
    return ("logits", np.ravel(values))


def index(value, count):
    return ("index", value, count)


def numbers(values, low=-1, high=1):
    return ("numbers", np.clip(np.ravel(values), low, high))


SEEN = {"obs[4]": "obs"}
STATE = "state_outs = Identity(state_ins)"
ENDS = "(float[n, 4] obs, float[n] state_ins) => (float[n, %d] output, float[n] state_outs)"
LINEAR = f"{ENDS} {{ output = MatMul(obs, w) {STATE} }}"
PICTURE = "maps = Conv(picture, filters) flat = Flatten(maps)"
LAYOUTS = {
    # Stable Baselines 3 gives each key of the observations an input, and divides images by 255.
    "sb3_image": Layout(
        {"speed[2]": "speed", "view[3, 4, 5]": lambda given: given["camera_2d"] / 255},
        ["go: 3 choices", "aim: 2 choices"],
        lambda out: [logits(out["output"][0, :3]), logits(out["output"][0, 3:])],
        f"""(uint8[n, 3, 4, 5] camera_2d, float[n, 2] speed, float[n] state_ins)
        => (float[n, 5] output, float[n] state_outs) <float white = {{255}}> {{
        bytes = Cast<to = 1>(camera_2d) picture = Div(bytes, white) {PICTURE}
        joined = Concat<axis = 1>(flat, speed) output = MatMul(joined, w) {STATE} }}""",
        {"filters": (2, 3, 3, 3), "w": (14, 5)},
    ),
    "sb3_mixed": Layout(
        {"place[3]": lambda given: given["obs"][:, :3], "obs": lambda given: given["obs"][:, 3:]},
        ["jump: 2 choices", "throttle: 0 to 1", "steer"],
        lambda out: [
            index(int(out["output"][0, 0] > 0), 2),
            numbers(out["output"][0, 1], 0),
            numbers(out["output"][0, 2]),
        ],
        LINEAR % 3,
        {"w": (4, 3)},
    ),
    # RLlib takes images with their channels last, and follows each mean with a spread.
    "rllib": Layout(
        {"view[3, 4, 5]": lambda given: given["obs"].transpose(0, 3, 1, 2) / 255},
        ["move[2]", "gear: 3 choices"],
        lambda out: [numbers(out["output"][0, :2]), logits(out["output"][0, 4:])],
        f"""(float[n, 4, 5, 3] obs, float[n] state_ins) => (float[n, 7] output, float[n] state_outs)
        <float share = {{0.00392157}}> {{ turned = Transpose<perm = [0, 3, 1, 2]>(obs)
        picture = Mul(turned, share) {PICTURE} output = MatMul(flat, w) {STATE} }}""",
        {"filters": (2, 3, 3, 3), "w": (12, 7)},
    ),
    "softmax": Layout(
        SEEN,
        ["go: 3 choices"],
        lambda out: [logits(out["scores"])],
        f"{ENDS % 3} {{ scores = MatMul(obs, w) output = Softmax(scores) {STATE} }}",
        {"w": (4, 3)},
        logits=("scores",),
    ),
    "index": Layout(
        SEEN,
        ["gear: 4 choices"],
        lambda out: [index(int(np.clip(np.rint(out["output"].item()), 0, 3)), 4)],
        LINEAR % 1,
        {"w": (4, 1)},
    ),
    # Sample Factory fixes the batch of a recurrent policy at one, and picks from probabilities.
    "sample_factory": Layout(
        SEEN,
        ["go: 3 choices"],
        lambda out: [logits(out["scores"])],
        """(float[1, 4] obs, float[1, 6] rnn_states) => (int32[1] output_actions,
        float[1, 6] output_rnn_states) <int64[1] first = {0}, int64[2] row = {1, 6}> {
        steps = Unsqueeze(obs, first) before = Unsqueeze(rnn_states, first)
        all, after = GRU<hidden_size = 6, linear_before_reset = 1>(steps, u, r, , , before)
        output_rnn_states = Reshape(after, row) scores = MatMul(output_rnn_states, w)
        shares = Softmax<axis = 1>(scores) best = ArgMax<axis = -1, keepdims = 0>(shares)
        output_actions = Cast<to = 6>(best) }""",
        {"u": (1, 18, 4), "r": (1, 18, 6), "w": (6, 3)},
        {"rnn_states": "output_rnn_states"},
        ("scores",),
    ),
    # Unity gives numbers and choices apart, whatever the order in which they are declared.
    "unity": Layout(
        {"view[3, 4, 5]": "obs_0", "speed[2]": "obs_1"},
        ["go: 3 choices", "steer", "aim: 2 choices"],
        lambda out: [
            logits(out["go"]),
            numbers(out["deterministic_continuous_actions"]),
            logits(out["aim"]),
        ],
        f"""(float[n, 3, 4, 5] obs_0, float[n, 2] obs_1, float[n, 5] action_masks,
        float[n, 1, 14] recurrent_in) => (float[1] version_number, float[n, 1] continuous_actions,
        float[n, 1] deterministic_continuous_actions, int64[n, 2] discrete_actions,
        int64[n, 2] deterministic_discrete_actions, float[n, 1, 14] recurrent_out)
        <float[1] three = {{3}}, int64[1] second = {{1}}, int64[2] sizes = {{3, 2}},
        float one = {{1}}, float vast = {{100000000}}> {{
        version_number = Identity(three) picture = Identity(obs_0) {PICTURE}
        joined = Concat<axis = 1>(flat, obs_1) before = Flatten(recurrent_in)
        total = Add(joined, before) after = Tanh(total) recurrent_out = Unsqueeze(after, second)
        deterministic_continuous_actions = MatMul(after, m)
        noise = RandomNormalLike(deterministic_continuous_actions)
        continuous_actions = Add(deterministic_continuous_actions, noise)
        scores = MatMul(after, w) kept = Mul(scores, action_masks) blocked = Sub(one, action_masks)
        penalty = Mul(blocked, vast) masked = Sub(kept, penalty)
        go, aim = Split<axis = 1>(masked, sizes)
        p = Softmax<axis = 1>(go) q = Softmax<axis = 1>(aim)
        a = ArgMax<axis = 1>(p) b = ArgMax<axis = 1>(q)
        deterministic_discrete_actions = Concat<axis = 1>(a, b) log_p = Log(p) log_q = Log(q)
        c = Multinomial<dtype = 7>(log_p) d = Multinomial<dtype = 7>(log_q)
        discrete_actions = Concat<axis = 1>(c, d) }}""",
        {"filters": (2, 3, 3, 3), "m": (14, 1), "w": (14, 5)},
        {"recurrent_in": "recurrent_out"},
        ("go", "aim"),
    ),
}
UNITY_FILES = {
    "unity_basic": Layout(
        {"place[20]": "obs_0"},
        ["move: 3 choices"],
        lambda out: [logits(out["norm_logits"])],
        logits=("norm_logits",),
    ),
    "unity_hallway": Layout(
        {"obs_1[3]": "obs_1", "rays[105]": "obs_0"},
        ["move: 5 choices"],
        lambda out: [logits(out["72"])],
        states={"recurrent_in": "recurrent_out"},
        logits=("72",),
        draws=True,
    ),
}
# It has only sampled outputs. The choice's probabilities are the observation, made to add up to 1.
SAMPLED = """(float[n, 3] obs_0) => (float[n, 3] continuous_actions, int64[n, 1] discrete_actions) {
    noise = RandomNormalLike<scale = 0.1>(obs_0) continuous_actions = Add(obs_0, noise)
    scores = Log(obs_0) discrete_actions = Multinomial<dtype = 7>(scores) }"""


def parsed(graph, **weights):
    random = np.random.default_rng(0)
    drawn = {name: np.float32(random.normal(0, 0.6, shape)) for name, shape in weights.items()}
    return model_of(graph, opset=13, **drawn)


def save(model, path):
    loaded(model).save(path)
    return path


def save_layouts(folder, names):
    """Writes the models, and "layouts.json" with some decisions of a few agents for each."""
    paths, about = [], {}
    for name in names:
        layout = (LAYOUTS | UNITY_FILES)[name]
        if name in LAYOUTS:
            model = parsed(layout.graph, **layout.weights)
        else:
            model = onnx.load(SHARED / f"{name}.onnx")
        paths.append(save(model, folder / f"{name}.kpmodel"))
        model.graph.output.extend(onnx.ValueInfoProto(name=inner) for inner in layout.logits)
        session = onnxruntime.InferenceSession(model.SerializeToString())
        about[name] = {
            "observations": list(layout.observations),
            "actions": layout.actions,
            "draws": layout.draws,
            "agents": [list(episode(session, layout, seed)) for seed in range(AGENTS)],
        }
    (folder / "layouts.json").write_text(json.dumps(about))
    return paths


def episode(session, layout, seed):
    random, ports = np.random.default_rng(seed), session.get_inputs()
    shapes = {port.name: [n if isinstance(n, int) else 1 for n in port.shape] for port in ports}
    choices = dict(
        text.removesuffix(" choices").split(": ") for text in layout.actions if "choices" in text
    )
    given = {name: np.zeros(shapes[name], np.float32) for name in layout.states}
    for decision in range(DECISIONS):
        for port in (port for port in ports if port.name not in layout.states):
            given[port.name] = observed(random, port, shapes[port.name], layout)
        # The first decision has no masks. After that each forbids one option of each choice.
        mask = {
            name: (np.arange(int(count)) != random.integers(int(count))) | (decision == 0)
            for name, count in choices.items()
        }
        if "action_masks" in given:
            given["action_masks"] = np.float32([np.concatenate(list(mask.values()))])
        names = [port.name for port in session.get_outputs()]
        outputs = dict(zip(names, session.run(None, given), strict=True))
        seen = [given[s] if isinstance(s, str) else s(given) for s in layout.observations.values()]
        actions, probabilities = decided(layout.expect(outputs), iter(mask.values()))
        yield {
            "seen": np.concatenate([part.ravel() for part in seen]).tolist(),
            "mask": {name: allowed.tolist() for name, allowed in mask.items() if decision},
            "actions": actions,
            "probabilities": dict(zip(choices, probabilities, strict=True)),
        }
        given |= {name: outputs[output] for name, output in layout.states.items()}


def observed(random, port, shape, layout):
    if len(shape) < 4:
        return np.float32(random.normal(size=shape))
    pixels = random.integers(256, size=shape)
    if port.type == "tensor(uint8)":
        return np.uint8(pixels)
    return np.float32(pixels / 255 if port.name in layout.observations.values() else pixels)


def decided(parts, masks):
    actions, probabilities = [], []
    for kind, values, *count in parts:
        if kind == "numbers":
            actions += values.tolist()
            continue
        allowed = next(masks)
        if kind == "index":
            distances = np.where(allowed, np.abs(np.arange(*count) - values), np.inf)
            amounts = np.eye(*count)[distances.argmin()]
        else:
            amounts = np.exp(np.float64(values) - values[allowed].max()) * allowed
        actions.append(int(amounts.argmax()))
        probabilities.append((amounts / amounts.sum()).tolist())
    return actions, probabilities
