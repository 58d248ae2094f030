import sys

from kpcore.cli import main

sys.exit(main())
