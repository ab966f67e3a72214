"""The one audio loader. `loader` gives any file, command output or lhotse cut as blocks of 16 kHz mono."""
