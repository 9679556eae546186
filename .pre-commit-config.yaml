# Through ./dev, so that the formatters are the versions that CI runs.
repos:
  - repo: local
    hooks:
      - id: format
        name: clang-format and ruff
        entry: ./dev lint --fix
        language: system
        files: \.(py|cpp|h|cu|cuh)$
        require_serial: true
