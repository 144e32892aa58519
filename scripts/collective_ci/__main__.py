import sys

from collective_ci.cli.main import main

sys.exit(main())
