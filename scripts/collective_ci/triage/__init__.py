"""Plan what a night means for issues and tags, then apply it to a tracker."""
