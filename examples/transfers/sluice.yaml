# Callers write over HTTP, so there is no source.
programs: ./programs

outputs:
  refunds: { topic: refunds }
