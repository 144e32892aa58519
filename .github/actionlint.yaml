paths:
  "**/*.yml":
    ignore:
      # `$/` is this repository at the running commit, which actionlint 1.7.12 does not know.
      - 'specifying action "\$/actions/[a-z-]+" in invalid format because ref is missing'
