# Both hooks are serial: each run indexes the whole project, and two files can share one export guard.
- id: exportable-fix
  name: exportable fix
  description: Apply the fixes for ONNX export that the source proves safe.
  entry: exportable fix
  language: python
  types_or: [python, jupyter]
  require_serial: true
- id: exportable-check
  name: exportable check
  description: Report PyTorch code that does not export to ONNX correctly.
  entry: exportable check
  language: python
  types_or: [python, jupyter]
  require_serial: true
