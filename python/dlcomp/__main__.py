from dlcomp.cli.main import main

main(prog_name="dlcomp")
