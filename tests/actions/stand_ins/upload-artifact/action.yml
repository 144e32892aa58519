name: Stands in for actions/upload-artifact
description: Copies into a folder. Like the real action, it leaves hidden files out and makes no empty artifact.
inputs:
  name:
    description: As in the real action.
  path:
    description: One file or folder.
outputs:
  artifact-id:
    description: Empty when there was nothing to upload.
    value: ${{ steps.copy.outputs.id }}
runs:
  using: composite
  steps:
    - id: copy
      shell: bash
      env:
        NAME: ${{ inputs.name }}
        SOURCE: ${{ inputs.path }}
      run: |
        [[ $NAME != *[\":\<\>\|*?/\\]* ]]
        artifact=$STAND_IN_ARTIFACTS/$GITHUB_RUN_ID/$NAME
        [[ ! -e $artifact ]] # `overwrite` is for a second attempt: within one, it would lose results.
        [[ -e $SOURCE ]] || exit 0
        mkdir -p "$artifact"
        if [[ -d $SOURCE ]]; then
          tar -C "$SOURCE" --exclude '*/.*' -c . | tar -C "$artifact" -x
        else
          cp "$SOURCE" "$artifact"
        fi
        [[ -z $(find "$artifact" -mindepth 1 -name '*[":<>|*?]*') ]] # One such name fails the whole upload.
        rmdir "$artifact" 2> /dev/null || echo id=1 >> "$GITHUB_OUTPUT"
