name: sbx
description: Install sbx, turn on its namespaces backend, and run a step confined

inputs:
  run:
    description: The bash script to run confined. Without one, sbx is only installed.
    default: ""
  options:
    description: Options of `sbx run`, one to a line, as in --allow-host=@npm
    default: ""
  profile:
    description: The name or the file of a profile
    default: ci
  working-directory:
    description: Where the script starts
    default: .
  archive:
    description: The path or https URL of an sbx-VERSION-MACHINE-linux.tar.gz. Without one, sbx is compiled.
    default: ""
  sha256:
    description: The checksum of the archive. A URL needs one.
    default: ""

runs:
  using: composite
  steps:
    - name: Install sbx
      shell: bash
      run: '"$GITHUB_ACTION_PATH/install"'
      env:
        INPUT_ARCHIVE: ${{ inputs.archive }}
        INPUT_SHA256: ${{ inputs.sha256 }}
    - name: Run confined
      if: inputs.run != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: '"$GITHUB_ACTION_PATH/run"'
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_PROFILE: ${{ inputs.profile }}
