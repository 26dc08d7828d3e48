from fairhead_cli.main import app

app(prog_name="fairhead")
