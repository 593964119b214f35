"""The properties that a CUDA graph needs of a training step, on a CPU; and the graphs on a GPU."""

import inspect

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import nsray
from nsray.models.flow.network import StarFlow
from nsray.models.flow.recipe import FlowShape
from nsray.models.posterior import layout
from nsray.models.posterior.network import PosteriorNetwork
from nsray.models.posterior.recipe import PosteriorShape
from nsray.models.posterior.training_data import CurvePool
from nsray.models.third_family.network import SetClassifier
from nsray.models.third_family.recipe import SetShape
from nsray.models.third_family.training import create_loss
from nsray.models.training import cuda_graphs
from nsray.models.training.recipes import Schedule
from nsray.models.training.session import Session
from nsray.models.training.torch_loop import TorchLearner

aten = torch.ops.aten
KINDS = ["flow", "third_family", "posterior"]
OPTIMIZERS = ["adam", "amsgrad", "muon", "nadam", "rmsprop", "sgd"]
CASES = [(kind, "muon") for kind in KINDS[1:]] + [("flow", name) for name in OPTIMIZERS]
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


class OperationRecorder(TorchDispatchMode):
    """Records ATen calls as a CUDA graph records kernels, and rejects those that it cannot."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation is not aten.lift_fresh.default, "copy from the host"
        assert torch.Tag.data_dependent_output not in operation.tags, "synchronization"
        if operation.overloadpacket in (aten.index, aten.index_put, aten.index_put_):
            masks = [index for index in args[1] if index is not None and index.dtype == torch.bool]
            assert not masks, "synchronization"
        else:
            assert torch.Tag.dynamic_output_shape not in operation.tags, "synchronization"
        result = operation(*args, **(kwargs or {}))
        self.calls.append((operation, (args, kwargs or {}), result))
        return result

    def replay(self):
        """Repeat the calls with their recorded Python values, on the tensors' current contents."""
        recomputed = {}
        with torch.no_grad():
            for operation, arguments, result in self.calls:
                args, kwargs = tree_map(lambda leaf: recomputed.get(id(leaf), leaf), arguments)
                new_leaves = tree_leaves(operation(*args, **kwargs))
                for old, new in zip(tree_leaves(result), new_leaves, strict=True):
                    if isinstance(old, torch.Tensor):
                        recomputed[id(old)] = new


def emulate_graphs(function):
    """Like `GraphedFunction`: one eager call for each shape, one recording, and then replays."""
    warmed_up_shapes, recordings = set(), {}

    def call(*inputs):
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes in recordings:
            recorder, static_inputs = recordings[shapes]
            for static_input, tensor in zip(static_inputs, inputs, strict=True):
                static_input.copy_(tensor)
            recorder.replay()
        elif shapes in warmed_up_shapes:
            static_inputs = [tensor.clone() for tensor in inputs]
            with OperationRecorder() as recorder:
                function(*static_inputs)
            recordings[shapes] = recorder, static_inputs
        else:
            warmed_up_shapes.add(shapes)
            function(*inputs)

    return call


@pytest.fixture(scope="module")
def posterior_pool():
    return CurvePool.draw(nsray.Inference(), 60, np.random.default_rng(0))


@pytest.fixture
def create_learner(request):
    """A small network whose batches hold microbatches of 5 and of 8 stars."""

    def create(kind, optimizer, device="cpu", use_graphs=False):
        torch.manual_seed(0)
        if kind == "flow":
            network = StarFlow(FlowShape(couplings=2), torch.zeros(10), torch.ones(10)).to(device)

            def compute_loss(table):
                return network(table).mean()

            def draw_microbatch(star_count, rng):
                return (rng.standard_normal((4 * star_count, 5, 2), np.float32),)

        elif kind == "third_family":
            network = SetClassifier(SetShape(rounds=1, width=16)).to(device)
            compute_loss = create_loss(network, device)

            def draw_microbatch(star_count, rng):
                return rng.random((16, star_count, 8), np.float32), rng.integers(5, size=16)

        else:
            shape, ones = PosteriorShape(width=16, blocks=1), torch.ones(layout.QUANTITY_COUNT)
            network = PosteriorNetwork(shape, ones, ones).to(device)
            compute_loss, pool = network.compute_loss, request.getfixturevalue("posterior_pool")

            def draw_microbatch(star_count, rng):
                source = {"kind": "radius", "mass_error": 0.1, "radius_error": 0.5}
                campaign = nsray.Campaign(sources=[source | {"count": star_count}])
                return [column[:16] for column in pool.observe(campaign, 32, rng)]

        def draw_batch(rng):
            microbatches = [draw_microbatch(star_count, rng) for star_count in (5, 8)]
            return [
                tuple(torch.tensor(x, device=device) for x in arrays) for arrays in microbatches
            ]

        return TorchLearner(
            network=network,
            loss=compute_loss,
            batches=lambda rng: (draw_batch(rng) for _ in range(2)),
            steps=2,
            validation=draw_batch(np.random.default_rng(0)),
            schedule=Schedule(epochs=3, optimizer=optimizer, one_cycle=True, max_gradient_norm=1),
            session=Session(cuda_graphs=use_graphs),
        )

    return create


def train_weight_change(learner, checkpoint=None):
    """Train with a varying learning rate; return the change of the weights, and the losses."""
    initial_weights, session = learner.weights.detach().clone(), Session(checkpoint=checkpoint)
    session.run(learner, learner.schedule)
    losses = [[row["train_loss"], row["validation_loss"]] for row in session.history]
    return (learner.weights.detach() - initial_weights).cpu(), torch.tensor(losses)


def assert_same_training(actual, expected, tolerance):
    for values, expected_values in zip(actual, expected, strict=True):
        assert (values - expected_values).norm() < tolerance * expected_values.norm()


# On a CPU, torch's RMSprop counts its steps with a host scalar, so only the GPU tests cover it.
@pytest.mark.parametrize(("kind", "optimizer"), [case for case in CASES if "rmsprop" not in case])
def test_replayed_steps_equal_eager_steps(create_learner, monkeypatch, kind, optimizer):
    expected = train_weight_change(create_learner(kind, optimizer))
    learner = create_learner(kind, optimizer)
    if optimizer == "nadam":  # torch allows its device-only path on GPUs alone.
        module = inspect.getmodule(learner.optimizers[0])
        monkeypatch.setattr(module, "_get_capturable_supported_devices", lambda **_: ["cpu"])
        learner.optimizers[0].param_groups[0]["capturable"] = True
    for name in ("_run_forward", "_run_backward", "_run_update"):
        setattr(learner, name, emulate_graphs(getattr(learner, name)))
    assert_same_training(train_weight_change(learner), expected, 1e-4)


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda values: values[[0, 1]], "copy from the host"),
        (lambda values: values[np.arange(2)], "copy from the host"),
        (lambda values: values.new_tensor([1.0]), "copy from the host"),
        (lambda values: values.sum().item(), "synchronization"),
        (lambda values: values[values > 0], "synchronization"),
    ],
)
def test_recorder_rejects_uncapturable_operations(function, fault):
    values = torch.ones(3)
    with pytest.raises(AssertionError, match=fault), OperationRecorder():
        function(values)


def test_microbatches_give_the_gradient_of_their_union(create_learner):
    split, joined = create_learner("flow", "sgd"), create_learner("flow", "sgd")
    split.step(split.validation, 0.1)
    joined.step([(torch.cat([table for (table,) in split.validation]),)], 0.1)
    torch.testing.assert_close(split.sums, joined.sums)


@requires_gpu
@pytest.mark.parametrize(("kind", "optimizer"), CASES)
def test_cuda_graphs_equal_eager_steps(create_learner, kind, optimizer):
    expected = train_weight_change(create_learner(kind, optimizer, "cuda"))
    learner = create_learner(kind, optimizer, "cuda", use_graphs=True)
    assert_same_training(train_weight_change(learner), expected, 1e-3)
    assert len(learner._run_backward._graphs) == 2


@requires_gpu
def test_shapes_beyond_the_graph_limit_run_eagerly(create_learner, monkeypatch):
    monkeypatch.setattr(cuda_graphs, "MAX_GRAPH_COUNT", 1)
    expected = train_weight_change(create_learner("flow", "adam", "cuda"))
    learner = create_learner("flow", "adam", "cuda", use_graphs=True)
    assert_same_training(train_weight_change(learner), expected, 1e-3)
    assert len(learner._run_backward._graphs) == 1


@requires_gpu
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu"), ("cuda", "cuda")])
def test_checkpoint_resumes_on_another_device(create_learner, optimizer, devices):
    first, second = (create_learner("flow", optimizer, name, use_graphs=True) for name in devices)
    checkpoints = []
    Session(report=lambda _, state: checkpoints.append(state)).run(first, first.schedule)
    expected = train_weight_change(create_learner("flow", optimizer))
    assert_same_training(train_weight_change(second, checkpoints[0]), expected, 1e-2)
