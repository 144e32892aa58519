name: Stands in for actions/setup-python
description: The tests' machine has a Python, so nothing may ask for another.
runs:
  using: composite
  steps:
    - shell: bash
      run: exit 1
