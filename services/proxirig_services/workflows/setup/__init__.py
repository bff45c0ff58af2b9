"""What a real rig needs between `init` and `up`: its camera, its motors and the doctor."""
