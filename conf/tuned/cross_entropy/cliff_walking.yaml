# @package _global_
suggested: {steps: 10_000_000}
