"""The part of transforms_plugin that a process needs before it imports torch, if it ever does.

Importing any module of `transforms_plugin` imports torch, which takes seconds and hundreds of megabytes. So this is a
package of its own, and importing it loads nothing but the standard library.
"""
