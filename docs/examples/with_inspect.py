from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash

samples = [Sample("What is in this folder?")]
task = Task(samples, solver=[use_tools(bash()), generate()], sandbox="sbx")
[log] = eval(task, model="openai/gpt-5.1", display="none")
print([sample.output.completion for sample in log.samples or []])
