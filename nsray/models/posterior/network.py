"""A conditional normalizing flow over the layout's quantities, and a hypothesis classifier.

Each quantity y has its own map to a standard normal z, so its quantiles need no sampling:

    z = spline(asinh((y − centre) / scale − shift)).

The asinh gives heavy tails, which cover a twin branch 100 standard errors away. A final linear map
correlates the z of the quantities in `layout.JOINT_ROWS`.
"""

import math

import torch
from nflows import transforms
from nflows.distributions import StandardNormal
from nflows.flows import Flow
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from nsray.models.posterior import layout
from nsray.models.posterior.encoder import Encoding, SetEncoder, compute_ood_statistics
from nsray.models.posterior.recipe import PosteriorShape
from nsray.models.training.spline import UNIT_SLOPE, apply_spline

SPLINE_BOUND = 4.0
JOINT_INDICES = list(layout.JOINT_ROWS.values())
# Loss weights. The many band quantities would otherwise dominate the four joint ones.
BAND_WEIGHT, HYPOTHESIS_WEIGHT, COPULA_WEIGHT = 0.2, 2.0, 0.2


class MarginalTransform(transforms.Transform):
    """The elementwise map from quantities y to standard normal variables z."""

    def forward(self, inputs: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """Map y to z.

        Parameters
        ----------
        inputs : Tensor, shape (quantity_count, set_count)
            Values y.
        context : Tensor, shape (parameter_count, quantity_count, set_count)
            The centre, scale and shift, followed by the spline parameters.

        Returns
        -------
        tuple of Tensor
            z and ln(dz/dy), each with the shape of `inputs`.
        """
        (centre, scale, shift), knots = context[:3], context[3:]
        standardized = (inputs - centre) / scale - shift
        normal, log_slope = apply_spline(standardized.asinh(), knots, SPLINE_BOUND)
        return normal, log_slope - scale.log() - 0.5 * (1 + standardized**2).log()

    def inverse(self, inputs: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """Map z to y.

        Parameters
        ----------
        inputs : Tensor
            Values z.
        context : Tensor
            As for `forward`; each row broadcasts against `inputs`.

        Returns
        -------
        tuple of Tensor
            y and ln(dy/dz), each with the shape of `inputs`.
        """
        (centre, scale, shift), knots = context[:3], context[3:]
        inner, log_slope = apply_spline(inputs, knots, SPLINE_BOUND, inverse=True)
        standardized = (inner.exp() - (-inner).exp()) / 2
        return centre + scale * (standardized + shift), log_slope + (scale * inner.cosh()).log()


class CopulaTransform(transforms.Transform):
    """A Gaussian copula z = L e, where e is independent standard normal noise."""

    def forward(self, inputs: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """Decorrelate z.

        Parameters
        ----------
        inputs : Tensor, shape (set_count, size)
            Values z.
        context : Tensor, shape (set_count, size, size)
            Lower triangular factors L with rows of unit norm.

        Returns
        -------
        tuple of Tensor
            e, and the log Jacobian determinant of each set.
        """
        noise = torch.linalg.solve_triangular(context, inputs[..., None], upper=False)[..., 0]
        return noise, -context.diagonal(dim1=1, dim2=2).log().sum(1)


class ResidualBlock(nn.Sequential):
    """A two-layer residual block with layer normalization of its input.

    Parameters
    ----------
    width : int
        Number of features.
    """

    def __init__(self, width: int) -> None:
        layers = nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width)
        super().__init__(nn.LayerNorm(width), *layers)

    def forward(self, state: Tensor) -> Tensor:
        """Apply the block.

        Parameters
        ----------
        state : Tensor, shape (set_count, width)
            Hidden state.

        Returns
        -------
        Tensor, shape (set_count, width)
            The state plus its update.
        """
        return state + super().forward(state)


class PosteriorNetwork(nn.Module):
    """The set encoder, a residual trunk, and heads for marginals, copula and hypotheses.

    Parameters
    ----------
    shape : PosteriorShape
        Architecture.
    mean, deviation : Tensor, shape (quantity_count,)
        Prior mean and standard deviation of each quantity.
    """

    use_bfloat16 = False  # Whether matrix products use bfloat16 during training
    usual: Tensor  # Prior mean and standard deviation. Buffer names are stored keys of checkpoints.
    weights: Tensor
    deviates: Tensor
    joint_indices: Tensor

    def __init__(self, shape: PosteriorShape, mean: Tensor, deviation: Tensor) -> None:
        super().__init__()
        self.encoder, self.bins = SetEncoder(shape), shape.bins
        blocks = (ResidualBlock(shape.width) for _ in range(shape.blocks))
        self.trunk = nn.Sequential(
            nn.Linear(self.encoder.size, shape.width), *blocks, nn.LayerNorm(shape.width)
        )
        self.marginal_head = nn.Linear(shape.width, (3 * shape.bins + 1) * layout.QUANTITY_COUNT)
        self.joint_head = nn.Linear(shape.width, len(JOINT_INDICES) ** 2 + len(layout.HYPOTHESES))
        for tensor in (*self.marginal_head.parameters(), *self.joint_head.parameters()):
            nn.init.zeros_(tensor)
        self.marginals = MarginalTransform()
        self.copula = Flow(CopulaTransform(), StandardNormal([len(JOINT_INDICES)]))
        self.register_buffer("usual", torch.stack([mean, deviation]).float()[..., None])
        weights = torch.full((layout.QUANTITY_COUNT, 1), BAND_WEIGHT)
        weights[JOINT_INDICES] = 1.0
        self.register_buffer("weights", weights)
        self.register_buffer("joint_indices", torch.tensor(JOINT_INDICES), persistent=False)
        self.register_buffer("deviates", torch.tensor(layout.DEVIATES, dtype=torch.float32))

    def compute_context(self, encoding: Encoding) -> tuple[Tensor, Tensor, Tensor]:
        """Compute the parameters of the posterior.

        Parameters
        ----------
        encoding : Encoding
            Output of the set encoder.

        Returns
        -------
        context : Tensor, shape (parameter_count, quantity_count, set_count)
            Context of `MarginalTransform`.
        correlation_cholesky : Tensor, shape (set_count, 4, 4)
            Context of `CopulaTransform`.
        logits : Tensor, shape (set_count, 3)
            Logits of `layout.HYPOTHESES`.
        """
        with torch.autocast("cpu", torch.bfloat16, enabled=self.training and self.use_bfloat16):
            state = self.trunk(encoding.features)
            outputs = self.marginal_head.weight @ state.T
        outputs = (outputs + self.marginal_head.bias[:, None]).unflatten(
            0, (-1, layout.QUANTITY_COUNT)
        )
        state = state.float()
        log_scale, shift, sizes, slopes = outputs.split([1, 1, 2 * self.bins, self.bins - 1])
        from_baseline = torch.stack([encoding.centres.T, encoding.scales.T])
        from_prior = self.usual[:, from_baseline.shape[1] :].expand(-1, -1, state.shape[0])
        centre, scale = torch.cat([from_baseline, from_prior], 1).split(1)
        scale = scale * log_scale.clamp(-8, 8).exp()
        context = torch.cat([centre, scale, shift, sizes, slopes + UNIT_SLOPE])
        entries, logits = self.joint_head(state).split(
            [len(JOINT_INDICES) ** 2, len(layout.HYPOTHESES)], 1
        )
        identity = torch.eye(len(JOINT_INDICES), device=state.device)
        correlation_cholesky = (
            entries.unflatten(1, identity.shape) * torch.ones_like(identity).tril(-1) + identity
        )
        return (
            context,
            correlation_cholesky * (correlation_cholesky**2).sum(2, keepdim=True).rsqrt(),
            logits,
        )

    def compute_loss(self, rows: Tensor, values: Tensor, hypothesis: Tensor) -> Tensor:
        """Compute the weighted negative log likelihood of marginals, hypotheses and copula.

        Parameters
        ----------
        rows : Tensor, shape (set_count, observation_count, 8)
            Observations, with the fields of `GaussianSummary`.
        values : Tensor, shape (set_count, quantity_count)
            True quantities. NaN entries do not contribute.
        hypothesis : Tensor, shape (set_count,)
            True indices into `layout.HYPOTHESES`.

        Returns
        -------
        Tensor
            The scalar mean over the sets.
        """
        context, correlation_cholesky, logits = self.compute_context(
            self.encoder(rows, self.encoder.sketch(rows))
        )
        values = values.T.contiguous()
        is_finite = values.isfinite()
        normal, log_slope = self.marginals(values.where(is_finite, context[0].detach()), context)
        losses = (0.5 * (normal**2 + math.log(2 * math.pi)) - log_slope) * is_finite
        # Detached, so that the Gaussian copula does not bias the marginals.
        joint = (normal.detach().clamp(-4, 4) * is_finite)[self.joint_indices].T
        independent = torch.stack([joint[:, -1].roll(k + 1) for k in range(len(JOINT_INDICES))], 1)
        joint = joint.where(is_finite[self.joint_indices].T, independent)
        return (
            (losses * self.weights).sum(0).mean()
            + HYPOTHESIS_WEIGHT * cross_entropy(logits, hypothesis)
            - COPULA_WEIGHT * self.copula.log_prob(joint, correlation_cholesky).mean()
        )

    def forward(self, rows: Tensor) -> Tensor:
        """Predict the posterior of each set.

        Parameters
        ----------
        rows : Tensor, shape (set_count, observation_count, 8)
            Observations, with the fields of `GaussianSummary`.

        Returns
        -------
        Tensor, shape (set_count, output_count)
            Quantiles, Cholesky factor, hypothesis probabilities and out-of-distribution statistics,
            concatenated as `split_outputs` expects.
        """
        baseline = self.encoder.sketch(rows)
        context, correlation_cholesky, logits = self.compute_context(self.encoder(rows, baseline))
        context = context.flatten(1)[:, None]
        deviates = self.deviates[:, None].expand(-1, context.shape[2])
        quantiles = self.marginals.inverse(deviates, context)[0]
        quantiles = quantiles.unflatten(1, (layout.QUANTITY_COUNT, -1)).permute(2, 1, 0)
        parts = quantiles, correlation_cholesky, logits.softmax(1), compute_ood_statistics(baseline)
        return torch.cat([tensor.flatten(1) for tensor in parts], 1)
