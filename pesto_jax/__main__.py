from pesto_jax.cli import main

main()
