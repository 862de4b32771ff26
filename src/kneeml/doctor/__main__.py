"""python -m kneeml.doctor: the trial of training, on a machine that has torch and little else."""

import sys

from kneeml.doctor import tell
from kneeml.doctor.trial import try_training

if __name__ == "__main__":
    sys.exit(bool(tell(try_training())))
