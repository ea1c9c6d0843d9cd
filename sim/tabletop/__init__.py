"""Our own simulator: a Franka or Pipers at a table, in MuJoCo."""
