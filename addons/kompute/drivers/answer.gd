@tool
extends RefCounted
## What a caller awaits when a job's own result will not do. It lives on past the node.

signal given(value: Variant)
