"""What the other packages may use of `norms`, beside its public names. It is no promise to users."""

from social_harness.norms._dues import Due
from social_harness.norms._duties import AcceptedAct, DutyJudge, has_duties, place_of
from social_harness.norms._errors import Illegal
from social_harness.norms._fold import FOLD_VERSION, Fold
from social_harness.norms._foresight._prospects import exposure, in_return
from social_harness.norms._isolated import check_isolated, simulate_isolated
from social_harness.norms._language._parts import Step
from social_harness.norms._language._types import Type
from social_harness.norms._norm import as_norm, bundled_norm
from social_harness.norms._params import complete_params, read_params
from social_harness.norms._wording import no_run_lines, report_lines

__all__ = [
    "FOLD_VERSION",
    "AcceptedAct",
    "Due",
    "DutyJudge",
    "Fold",
    "Illegal",
    "Step",
    "Type",
    "as_norm",
    "bundled_norm",
    "check_isolated",
    "complete_params",
    "exposure",
    "has_duties",
    "in_return",
    "no_run_lines",
    "place_of",
    "read_params",
    "report_lines",
    "simulate_isolated",
]
