# These entries show the form. Replace them with what fails on your machines.
- test: "*::test_trace_while_*"
  cause: hang
  reason: The watchdog never fires on this platform.
  timeout: 20s

- test: "*::test_nan_assert*"
  cause: assertion
  message: Expected process \d+ exit code
  reason: The device-side assertion does not end the process.
