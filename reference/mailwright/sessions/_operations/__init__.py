"""What can be done inside one transaction: each module applies the rules to stored records."""
