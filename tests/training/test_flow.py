import numpy as np
import pytest
import torch
from nflows.transforms.splines import unconstrained_rational_quadratic_spline

from nsray.models.flow.network import ACTIVATIONS, StarFlow
from nsray.models.flow.recipe import FlowShape
from nsray.models.serialization import OnnxGraph
from nsray.models.training.recipes import Schedule
from nsray.models.training.session import Session
from nsray.models.training.spline import apply_spline, softplus
from nsray.models.training.torch_loop import TorchLearner, export_onnx

SHAPE = FlowShape(couplings=3)
MEAN, DEVIATION = torch.tensor([1.5, 12.0] * 3), torch.tensor([0.2, 0.5] * 3)


def create_perturbed_flow(size, seed=0, shape=SHAPE):
    """A flow that is far from the identity."""
    torch.manual_seed(seed)
    flow = StarFlow(shape, MEAN, DEVIATION)
    with torch.no_grad():
        for parameter in flow.parameters():
            parameter += size * torch.randn_like(parameter)
    return flow


def draw_sets(count, width=1.0):
    return (MEAN + width * DEVIATION * torch.randn(count, 6)).reshape(count, 3, 2)


def compute_gradients(flow, losses):
    return losses, torch.autograd.grad(losses.mean(), list(flow.parameters()))


@pytest.mark.parametrize(
    "shape", [SHAPE, *(FlowShape(couplings=2, layers=1, bins=2, activation=a) for a in ACTIVATIONS)]
)
def test_density_and_gradients_are_those_of_stock_nflows(shape):
    flow, table = create_perturbed_flow(0.2, shape=shape).double(), draw_sets(300, width=3).double()
    actual, expected = flow(table), -flow.log_prob(table.flatten(1))
    torch.testing.assert_close(compute_gradients(flow, actual), compute_gradients(flow, expected))


@pytest.mark.parametrize("inverse", [False, True])
def test_the_spline_is_that_of_stock_nflows(inverse):
    torch.manual_seed(0)
    inputs, parameters = 3 * torch.randn(2, 300).double(), 2 * torch.randn(23, 2, 300).double()
    parts = parameters.movedim(0, -1).split(8, -1)
    stock = unconstrained_rational_quadratic_spline(inputs, *parts, inverse, tail_bound=5.0)
    torch.testing.assert_close(apply_spline(inputs, parameters, 5.0, inverse), stock)


def test_softplus_is_torchs_at_any_size():
    inputs = torch.tensor([-1e30, -100, -9, 0, 1, 19.9, 20.1, 100, 1e9, 1e30], requires_grad=True)
    values = [function(inputs) for function in (softplus, torch.nn.functional.softplus)]
    torch.testing.assert_close(*values, rtol=1e-6, atol=1e-7)
    torch.testing.assert_close(*(torch.autograd.grad(value.sum(), inputs) for value in values))


@pytest.mark.slow
def test_compiling_changes_nothing_and_the_flow_still_exports():
    flow, table = create_perturbed_flow(0.2), draw_sets(64)
    # This makes its weights the views of one vector.
    TorchLearner(flow, flow, iter, 1, [], Schedule(epochs=1), Session())
    eager = compute_gradients(flow, flow(table))
    if not flow.compile_density():
        pytest.skip("no C++ compiler")
    with torch._dynamo.error_on_graph_break(True):
        torch.testing.assert_close(
            compute_gradients(flow, flow(table)), eager, rtol=1e-3, atol=1e-3
        )
    graph = OnnxGraph(export_onnx(flow, table[:2].numpy(), free_axes=[0]))
    np.testing.assert_allclose(graph(table.numpy()), eager[0].detach(), rtol=2e-4, atol=2e-4)


def test_every_weight_is_aligned_as_a_compiled_gpu_kernel_assumes():
    flow = create_perturbed_flow(0.2)
    before = [part.clone() for part in flow.parameters()]
    TorchLearner(flow, flow, iter, 1, [], Schedule(epochs=1), Session())
    assert {part.data_ptr() % 16 for part in flow.parameters()} == {0}
    torch.testing.assert_close(list(flow.parameters()), before, rtol=0, atol=0)


@pytest.mark.parametrize("bound", [5.0, 1000.0])
def test_an_input_on_the_bound_passes_through(bound):
    torch.manual_seed(0)
    inputs = torch.tensor([[-bound, bound, 3 * bound]])
    for inverse in (False, True):
        outputs, log_slope = apply_spline(inputs, torch.randn(23, 1, 3), bound, inverse)
        torch.testing.assert_close(outputs, inputs)
        assert log_slope.abs().max() < 1e-3


def test_a_100_sigma_row_leaves_gradients_finite():
    flow, table = create_perturbed_flow(0.3), draw_sets(32)
    table[0] += 100 * DEVIATION.reshape(3, 2)
    gradients = torch.autograd.grad(flow(table).mean(), list(flow.parameters()))
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_a_million_samples_through_steep_bins_are_finite():
    torch.manual_seed(0)
    steep = torch.tensor([8.0] * 16 + [30.0] * 7)[:, None, None] * torch.randn(23, 100, 1)
    for _ in range(10):
        inputs = 2 * torch.randn(100, 1000)
        assert (
            apply_spline(inputs, steep.expand(-1, -1, 1000), 5.0, inverse=True)[0].isfinite().all()
        )


def test_reloaded_weights_leave_no_stale_cache():
    used, other, table = (
        create_perturbed_flow(0.2).eval(),
        create_perturbed_flow(0.2, seed=1).eval(),
        draw_sets(8),
    )
    before = used(table)
    used.load_state_dict(other.state_dict())
    assert torch.equal(used(table), other(table))
    assert not torch.allclose(used(table), before)


def train(session, schedule, deviation=DEVIATION):
    torch.manual_seed(0)
    flow = StarFlow(SHAPE, MEAN, deviation)
    data = (MEAN + deviation * torch.rand(512, 6)).reshape(-1, 3, 2)

    def generate_batches(rng):
        return ([(data[rows],)] for rows in rng.permutation(512).reshape(4, -1))

    learner = TorchLearner(
        flow, lambda x: flow(x).mean(), generate_batches, 4, [(data,)], schedule, session
    )
    session.run(learner, schedule)
    return [row["validation_loss"] for row in session.history]


def test_a_feature_of_zero_variance_trains():
    losses = train(
        Session(), Schedule(epochs=4, learning_rate=0.01), DEVIATION * (torch.arange(6) > 0)
    )
    assert losses[-1] < losses[0] - 0.5


@pytest.mark.parametrize("optimizer", ["amsgrad", "muon"])
def test_a_resumed_training_is_the_undisturbed_one(optimizer):
    states, schedule = [], Schedule(epochs=4, optimizer=optimizer, one_cycle=True)
    uninterrupted = train(Session(report=lambda _, state: states.append(state)), schedule)
    assert uninterrupted[-1] < uninterrupted[0]
    assert train(Session(checkpoint=states[1]), schedule) == uninterrupted


def test_the_onnx_graph_is_the_flow_and_names_no_path():
    flow, table = create_perturbed_flow(0.2), torch.cat([draw_sets(50), torch.zeros(50, 3, 3)], -1)
    content = export_onnx(flow, table[:2].numpy(), free_axes=[0])
    np.testing.assert_allclose(
        OnnxGraph(content)(table.numpy()), flow(table).detach(), rtol=2e-4, atol=2e-4
    )
    assert b".py" not in content
