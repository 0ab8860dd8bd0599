"""Looking into other people's models: their neurons, their state and their inputs."""
