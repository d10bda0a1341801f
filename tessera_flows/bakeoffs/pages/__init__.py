"""The guided bake-off. Each step's state is the request that it would send to the API."""
