# @package _global_
suggested: {steps: 100_000}
