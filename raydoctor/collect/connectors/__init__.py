"""The ways to reach hosts that need no platform. A connector decides which hosts its transport reaches."""
