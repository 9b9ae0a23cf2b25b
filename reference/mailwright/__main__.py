"""Makes `python -m mailwright` the same as the `mailwright` command."""

from mailwright._cli import main

main()
