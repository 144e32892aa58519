name: Stands in for actions/download-artifact
description: Copies from a folder. Like the real action, it makes no folder for a lone artifact.
inputs:
  name:
    description: As in the real action. It must exist.
  pattern:
    description: As in the real action. Nothing need match.
  path:
    description: As in the real action.
  run-id:
    description: As in the real action.
runs:
  using: composite
  steps:
    - shell: bash
      env:
        NAME: ${{ inputs.name }}
        PATTERN: ${{ inputs.pattern }}
        TARGET: ${{ inputs.path }}
        RUN: ${{ inputs.run-id || github.run_id }}
      run: |
        shopt -s nullglob
        found=("$STAND_IN_ARTIFACTS/$RUN"/${NAME:-$PATTERN})
        [[ ${#found[@]} != 0 ]] || exit 0
        [[ ${#found[@]} != 1 ]] || found=("${found[0]}/.")
        mkdir -p "$TARGET"
        cp -r "${found[@]}" "$TARGET"
