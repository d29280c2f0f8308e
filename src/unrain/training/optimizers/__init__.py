"""SOAP, Muon and the assignment of parameters to optimizers."""
