"""What people do with evaluations: bake-offs, deliveries and test suites."""
