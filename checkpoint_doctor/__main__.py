"""`python -m checkpoint_doctor`."""

from checkpoint_doctor.cli.main import main

main()
