@tool
extends RefCounted
## What a caller of KomputeShader awaits. It lives as long as the call, even past the node.

signal given(value: Variant)
