from daimon.cli import main

raise SystemExit(main())
